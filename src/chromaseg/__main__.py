from chromaseg.cli import script

script()
