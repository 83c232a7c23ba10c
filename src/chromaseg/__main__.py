from chromaseg.cli import main

main()
