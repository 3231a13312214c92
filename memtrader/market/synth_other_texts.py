"""A second wording of the fictional market, for testing an agent on text that it was not tuned on.

Each list is as long as its counterpart in `synth_texts`, so a seed draws the same numbers and gives the same prices.
"""

EVENTS = {
    "meeting_date": (
        "{name} sets a date for its {region} staff meeting",
        "{name} puts a gathering of {region} employees on the calendar",
        "Employees of {name} are told when the next town hall takes place",
        "{name} fixes the day of its all-hands assembly",
    ),
    "phone_system": (
        "{name} swaps the telephone system at its {region} branch",
        "{name} assigns different extension numbers to its switchboard",
        "Callers to {name} now hear another voice menu",
        "{name} reroutes its {region} phone lines",
    ),
    "canteen_menu": (
        "{name} rotates the menu in its {region} canteen",
        "{name} alters the lunch hours of its cafeteria",
        "Another caterer takes its turn serving meals at {name}",
        "{name} rearranges the tables in its {region} dining hall",
    ),
    "car_park": (
        "{name} repaints the bays of its {region} car park",
        "{name} reallocates parking spaces among its departments",
        "Drivers at {name} are handed this year's parking permits",
        "{name} renumbers the levels of its {region} garage",
    ),
}
GOOD_NEWS = (
    "{name} posts record earnings, {percent}% ahead of what analysts expected",
    "Regulator clears {name} to sell its new {product} nationwide",
    "Flush with cash, {name} announces a ${amount} million buyback",
    "Court awards {name} ${amount} million in a patent victory",
    "Customers flock to the latest {product} from {name}",
)
BAD_NEWS = (
    "{name} warns that earnings will come in {percent}% short",
    "Regulator opens a fraud investigation into {name}",
    "Running out of cash, {name} suspends its dividend",
    "Court orders {name} to pay ${amount} million in damages",
    "Customers desert {name} after a data breach",
)
FILLER = (
    "Glossary: {count} terms used in the trade in {product}",
    "How to pronounce {name}, and where the name comes from",
    "In pictures: a day in the life of {name}",
    "Weekend crossword, with {name} among the clues",
    "From the archive: {count} old advertisements for {product}",
    "Explainer: how to look up the ticker of {name}",
)
