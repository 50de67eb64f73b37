"""Text, solving and scoring laid out as Spark tasks."""
