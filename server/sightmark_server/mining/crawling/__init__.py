"""Fetching geotagged photos and articles from Wikimedia Commons, Flickr and Wikipedia."""
