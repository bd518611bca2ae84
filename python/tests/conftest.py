import os

from hypothesis import HealthCheck, settings

# Seeded and quick, unless LOWP_LONG=1 asks for a search.
LONG = os.environ.get("LOWP_LONG") == "1"
settings.register_profile(
    "lowp",
    max_examples=5000 if LONG else 200,
    derandomize=not LONG,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("lowp")
