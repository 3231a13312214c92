from memtrader.cli import main

main()
