"""The words of titles and tags, in any script."""

import re
import unicodedata
from collections.abc import Iterator


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


# They may stand inside a name, but do not begin or end one.
_JOINING = _set_of("""
    a an the of and at in on to for from with by near is my our de del della dei degli delle di da
    do dos das du des d l la le les el los las il lo e y et en der die dem den und von vom im am an
    bei zu zum zur van het
""")
# Whole tags or words that say how a photo was made, not what it shows.
_STOP = _set_of("""
    photo photos photography photograph picture pictures image images foto fotos img dsc dscn dscf
    imgp jpg jpeg png tif file untitled geotagged geotag flickr instagram instagramapp squareformat
    iphone iphoneography android canon nikon sony olympus pentax panasonic fuji fujifilm leica sigma
    digital camera eos dslr lens hdr bw blackandwhite blackwhite monochrome panorama pano travel
    trip vacation holiday holidays tourism tourist view day night sunset summer winter spring autumn
    creativecommons cc panoramio geograph
""")
# A landmark's name mostly joins one of these to a word of its own.
KINDS = _set_of("""
    abbey amphitheater amphitheatre aqueduct arch arena basilica bridge building castle cathedral
    chapel church college column dam falls fort fortress fountain gallery garden gardens gate hall
    house library lighthouse market memorial mill monastery monument mosque museum obelisk opera
    pagoda palace pier pyramid residence ruins shrine square stadium station statue synagogue temple
    theater theatre tomb tower wall city town old new great big national abbaye arc cathedrale
    chateau eglise fontaine musee palais place pont porte tour anfiteatro arco castel castello
    cattedrale chiesa duomo fontana museo palazzo piazza ponte porta teatro torre castillo catedral
    fuente iglesia monasterio palacio plaza puente puerta ruinas templo castelo igreja mosteiro
    praca brucke burg dom kirche kloster rathaus residenz schloss tor turm kerk kasteel
""")
_UPKEEP = re.compile(  # Commons' categories about files
    r"^(cc-|pd[ -]|gfdl|self-published|license|files? |media |images? "
    r"|photo(graph)?s (by|taken|from|imp)"
    r"|uploaded |taken (on|with)|quality images|featured pictures|pages |mediagrid|supported by)"
    r"|wiki loves|flickr images|panoramio|geograph\b"
)
_CODE = re.compile(r"\d{2,}|[a-z]{0,5}\d{3,}\w*|\d+mm|\w+:\w+=.*")
_CLAUSE_END = re.compile(
    r"\s[-\u2013\u2014]+\s|[,;:!?()\[\]{}|/\"#*@~=+<>\u2022\u00ab\u00bb\u201c\u201d\u3001\u3002\uff08\uff09\uff0c]|(?<=\w{4})\.\s"
)


def key_of(text: str) -> str:
    """One spelling for a word or phrase, as in Flickr's tags: no case, spaces or accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    # Only the marks of Latin, Greek and Cyrillic are accents. Other scripts spell with theirs.
    kept = (c for c in letters if _is_in_word(c) and not "\u0300" <= c <= "\u036f")
    return "".join(kept)


def words_in(text: str, joined_by: str = "") -> list[str]:
    marked = (c if _is_in_word(c) or c in f"'\u2019.{joined_by}" else " " for c in text)
    words = re.sub(r"\.(?=\w\w)|(?<=\b[dlDL])['\u2019]", r"\g<0> ", "".join(marked)).split()
    return [word if len(word) < 5 else word.rstrip(".") for word in words if key_of(word)]


def content_words(text: str) -> list[str]:
    keys = map(key_of, words_in(text))
    return [key for key in keys if key not in _JOINING and not is_noise(key)]


def is_noise(key: str) -> bool:
    return key in _STOP or not key or _CODE.fullmatch(key) is not None


def is_noise_tag(tag: str) -> bool:
    """Only as a whole: "Night Watch" and "Canonbury" stay."""
    text = tag.casefold()
    return bool(
        is_noise(key_of(tag))
        or key_of(tag) in _JOINING
        or _CODE.fullmatch(text)
        or _UPKEEP.search(text)
    )


def phrases_in(text: str, most_words: int = 7) -> Iterator[list[str]]:
    """Every run of words that could be a name."""
    for clause in _CLAUSE_END.split(text):
        # A hyphen is part of a name such as Notre-Dame, but stands for spaces in a file's name.
        is_spaced = clause.count("-") <= clause.count(" ") + 1 and not re.search(
            r"-\W|\d-|-\d", clause
        )
        words = words_in(clause, "-" * is_spaced)[:40]
        keys = list(map(key_of, words))
        for start, first in enumerate(keys):
            for end in range(start, min(start + most_words, len(keys))):
                if first in _JOINING or _CODE.fullmatch(keys[end]):
                    break
                if keys[end] not in _JOINING and not all(map(is_noise, keys[start : end + 1])):
                    yield words[start : end + 1]


def is_unspaced(key: str) -> bool:
    """Whether its script, like Chinese, Japanese and Thai, has no spaces between words."""
    return any("\u2e80" <= c <= "\u9fff" or "\u0e00" <= c <= "\u0eff" for c in key)


def _is_in_word(letter: str) -> bool:
    return letter.isalnum() or unicodedata.category(letter)[0] == "M"
