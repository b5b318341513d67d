"""A small made-up pair of files in MovieLens' layout, with the ids that the docs use."""

import random

FILMS = [260, 1196, *range(1, 39)]


def write_films(folder):
    chance = random.Random(0)
    ratings = ["userId,movieId,rating,timestamp"]
    for user in range(1, 61):
        for film in chance.sample(FILMS[2:] if user == 1 else FILMS, 15):
            stars = chance.choice([4, 4.5, 5] if film % 2 == user % 2 else [1, 2, 3])
            ratings.append(f"{user},{film},{stars},{1_500_000_000 + len(ratings)}")
    movies = ["movieId,title,genres", *(f"{film},Film {film},Drama|Comedy" for film in FILMS)]
    (folder / "ratings.csv").write_text("\n".join(ratings))
    (folder / "movies.csv").write_text("\n".join(movies))
