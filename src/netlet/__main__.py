from netlet.cli import main

main()
