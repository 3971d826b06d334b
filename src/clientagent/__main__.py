from clientagent.cli import main

main()
