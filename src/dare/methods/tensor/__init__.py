"""Method `tensor`: our reading of Computational Sonography (Hennersperger et al., 2015)."""
