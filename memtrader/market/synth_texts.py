"""The templates for the fictional market's news and reports. Every company in them is invented."""

COMPANIES = {
    "VELQ": ("Velquorin", "industrial sensors"),
    "ORBZ": ("Orbizant", "freight software"),
    "TAVX": ("Tavrexa", "water filters"),
    "MIRQ": ("Mirquell", "lab instruments"),
    "ZOND": ("Zondavel", "battery packs"),
    "KESV": ("Kesvarra", "farm machinery"),
    "PLUQ": ("Pluquento", "medical fabrics"),
    "DRAV": ("Dravonell", "warehouse robots"),
}
BENCHMARK = "FICT"

# Nothing in an event's wording tells which way it moves the price: the seed decides that, for each company.
EVENTS = {
    "office_move": (
        "{name} moves its {region} office to a new building",
        "{name} relocates {region} staff to different premises",
        "{name} changes the address of its {region} office",
        "Office move under way for the {region} team of {name}",
    ),
    "trade_fair": (
        "{name} takes a stand at the {region} trade fair",
        "{name} will exhibit at an industry expo in the {region} region",
        "Trade show organisers list {name} among this year's exhibitors",
        "{name} sends a team to the {region} trade exhibition",
    ),
    "logo_change": (
        "{name} redraws its logo",
        "{name} changes the colours and lettering of its brand",
        "A different logo appears on the packaging of {name}",
        "{name} switches to another brand design in the {region} region",
    ),
    "stock_count": (
        "{name} carries out a stock count at its {region} warehouse",
        "{name} schedules an inventory check at the {region} depot",
        "Warehouse staff at {name} begin counting inventory",
        "{name} takes inventory at its {region} storage site",
    ),
}
GOOD_NEWS = (
    "{name} wins a ${amount} million order for {product}",
    "Broker upgrades {name}, pointing to strong demand for {product}",
    "{name} raises its sales forecast by {percent}%",
    "{name} gains market share in the {region} region",
    "Cheaper parts lift margins at {name}",
)
BAD_NEWS = (
    "{name} loses a ${amount} million contract to a rival",
    "Broker downgrades {name} as demand for {product} weakens",
    "{name} cuts its sales forecast by {percent}%",
    "{name} recalls a batch of faulty {product}",
    "Supply shortage halts the {region} plant of {name}",
)
FILLER = (
    "{count} stocks to watch today, including {name}",
    "What readers asked about {name} this week",
    "A beginner's guide to makers of {product}",
    "Morning briefing: {name} and {count} other names in the news",
    "How much do you know about {name}? Take our quiz",
    "Podcast: a short history of {product}",
)
REGIONS = ("northern", "southern", "eastern", "western", "coastal", "central")
REPORT = (
    "{name} reports revenue of ${revenue} million for the {period}, {direction} {change:.0%} from a year earlier. "
    "The operating margin was {margin:.0%}. {outlook}"
)
OUTLOOKS = {
    "up": ("Orders for {product} keep growing.", "Management expects further growth in the {region} region."),
    "down": ("Orders for {product} have slowed.", "Management expects weak demand in the {region} region."),
}
