from gemmfuzz.cli import main

main()
