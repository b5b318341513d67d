"""Each query and write, declared once: its arguments, its result, and how it is served.

The methods of `Recommender` and the clients, the routes and the commands all follow from these.
"""
