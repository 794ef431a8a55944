"""Have the histograms of a model's features left those of its reference?"""
