from cosegd.cli import main

main()
