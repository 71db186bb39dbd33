from sightmark.cli.main import run

run()
