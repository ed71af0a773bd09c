"""What a model judge is shown of a trial: gathered as parts, fitted to a size limit, and framed as a request."""
