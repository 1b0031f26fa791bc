"""What a search keeps of the distances, as the gallery streams past."""
