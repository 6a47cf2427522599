from vstory.cli import main

main()
