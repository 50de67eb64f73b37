"""A Spark recommender that learns what people like from what they post."""
