"""The parts of the SD extractor. `sd_features.Extractor` puts them together.

folding and voice prepare the text, cues and heads judge each sentence, and the rest make features of that.
"""
