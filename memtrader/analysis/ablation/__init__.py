"""Does memory help?"""
