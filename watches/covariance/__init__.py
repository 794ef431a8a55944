"""Are the mean and covariance of the fleet's rows still those of the model?"""
