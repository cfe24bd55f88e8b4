"""From a location to splits: finding, fetching, caching, carving and vocabularies."""
