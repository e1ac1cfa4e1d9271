"""The parts of the SD extractor. `sd_features.Extractor` puts them together.

voice finds the user's own sentences, a `Reader` scores them, and the rest make features of the scores.
"""
