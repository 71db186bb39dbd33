"""Tell a visitor about whatever they hold up to the camera.

python kiosk.py 0 tcp://server:5577
"""

import sys

import sightmark

camera, target = sys.argv[1:]
source = sightmark.open_source(camera)
delay_ms = None if source.is_live else 100  # a recording would outrun the replies
shown = asked = None
with sightmark.Session(target, reply_delay_ms=delay_ms) as session:
    for _, result in session.run(source.events):
        held = next((found.id for found in result.objects if found.state == "visual"), None)
        if held and held != shown:
            shown, asked = held, session.details(held)  # a future: frames go on meanwhile
        if asked and (asked.done() or not source.is_live):
            try:
                about = asked.result()
                print(about.title, about.description or "", about.link or "", sep="\n", flush=True)
            except sightmark.SightmarkError:
                shown = None  # the server is away; ask again
            asked = None
