from keras_vac.cli.main import main

main()
