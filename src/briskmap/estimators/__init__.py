"""The scikit-learn classes: they check, turn parameters into options and call the stages."""
