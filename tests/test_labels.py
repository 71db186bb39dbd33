import pytest

from sightmark_protocol.errors import CatalogueError
from sightmark_server.mining import collection, labels
from sightmark_server.mining.expansion import Estimator
from sightmark_server.mining.photo import About


def crowd(*texts):
    """A user each. Tags follow a title's bar."""
    parts = (text.partition("|") for text in texts)
    return [
        About(title, tuple(filter(None, tags.split(","))), uploader=f"{title}{n}")
        for n, (title, _, tags) in enumerate(parts)
    ]


def first(photos, spread=None):
    return labels.label(photos, spread or {}).names[0]


@pytest.mark.parametrize(
    ("texts", "name"),
    [
        (
            [
                "Tom Tower|oxford,uk",
                "IMG_0042|tomtower,oxford,canon",
                "Tom Tower at night|oxford,uk",
                "|oxford",
            ],
            "Tom Tower",
        ),
        (
            ["Царь-пушка|москва", "Царь пушка, Кремль|москва", "DSC 1|москва,царьпушка"],
            "Царь пушка",
        ),
        (["東京タワーの夜景|日本", "|東京タワー,日本", "東京タワー|旅行"], "東京タワー"),
        (["برج ميلاد|تهران", "برج ميلاد در شب|تهران", "|تهران"], "برج ميلاد"),
        (["ताज महल|भारत", "ताज महल, आगरा|", "|भारत"], "ताज महल"),
        (["|Night Watch,night,canon", "|Night Watch,night,canon", "|night,canon"], "Night Watch"),
        (["|Canonbury,canon,geo:lat=1", "|canonbury,canon,geo:lat=1"], "Canonbury"),
    ],
)
def test_the_name_is_found_in_any_script_among_stop_words(texts, name):
    assert first(crowd(*texts)) == name


def test_one_busy_user_counts_once():
    wedding = [About("Our Wedding Party", ("wedding",), uploader="busy")] * 50
    found = labels.label(
        wedding + crowd("Carfax Tower|carfax", "Carfax Tower|carfax", "|carfaxtower"), {}
    )
    assert found.names[0] == "Carfax Tower" and "wedding" not in found.tags
    assert ({"carfax", "tower"}, 2) in [(each.items, each.users) for each in found.itemsets]


def test_what_every_object_is_tagged_with_names_none():
    clusters = [
        crowd(f"New York|{name}", f"New York|{name}", "New York|")
        for name in ("flatiron", "moma", "met")
    ]
    assert first(clusters[0]) == "New York"
    assert first(clusters[0], labels.spread_of(clusters)) == "flatiron"


def test_photos_with_no_words_have_no_label():
    assert labels.label([About(), About("DSC01234", ("nikon",))], {}).names == []


def test_a_specific_query_is_expected_to_match_more_than_a_general_one():
    own = crowd(*["Carfax Tower|oxford,tower"] * 4)
    queries = Estimator(own + crowd(*["Magdalen|oxford,tower"] * 9)).queries(
        own, labels.label(own, {})
    )
    rates = {query.words: query.rate for query in queries}
    assert queries[0].words.startswith("Carfax") and rates["Carfax Tower"] > 2 * rates["oxford"]


@pytest.mark.parametrize(
    "text",
    [
        "file,title,tags,user,taken,latitude,longitude\n"
        'a.jpg,Gate,"old, red",ann,2024-03-25,1.5,-2.5\n',
        "\ufeffMy photos\n\nFileName;Title;Keywords;Username;Date taken;Lat;Lon\r\n"
        "C:\\x\\A.JPG;Gate;old red;ann;25.03.2024;1,5;-2,5\r\n;;;\r\n",
        "id\tname\ttags\towner\tdate\tposition\na\tGate\told|red\tann\t3/25/24\t1.5 N 2.5 W\n",
    ],
)
def test_a_manifest_as_people_save_it(tmp_path, text):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "photos.csv").write_text(text)
    (source,), problems = collection.gather(tmp_path, None)
    expected = About(
        "Gate", ("old", "red"), uploader="ann", taken="2024-03-25", latitude=1.5, longitude=-2.5
    )
    assert (source.about, problems) == (expected, [])


def test_a_manifests_doubtful_rows_are_named(tmp_path):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "photos.csv").write_text("file,taken\na.jpg,03/04/2024\nb.jpg,\n")
    sources, problems = collection.gather(tmp_path, None)
    assert len(sources) == 1 and "two ways" in problems[0] and "line 3" in problems[1]
    with pytest.raises(CatalogueError, match="no such folder"):
        collection.gather(tmp_path / "none", None)


def test_a_hyphen_stays_in_a_name_but_parts_a_files_name():
    assert first(crowd("Sacré-Cœur at dusk|", "Sacré-Cœur|", "my Sacré-Cœur|")) == "Sacré-Cœur"
    assert first(crowd("carfax-tower-1|", "old-carfax-tower|", "carfax tower|")) == "carfax tower"
