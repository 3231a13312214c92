"""This package cleans, classifies and summarizes text, and calibrates a model's labels."""
