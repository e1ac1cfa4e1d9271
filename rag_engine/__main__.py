from rag_engine.cli.main import main

main()
