"""Making note models: the starter's head, a fine-tuned classifier, or the authors' checkpoint."""
