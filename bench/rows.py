"""The table's rows, and the target that each is held to."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from bench.rounds import Samples
from bench.trials import BASE_ROUTES, BASE_SIZE

UNITS = {"cpu_us": "µs", "redis_us": "µs", "p99_us": "µs", "kib": "KiB"}


def median(samples: Samples, entrant: str, metric: str) -> float:
    return statistics.median(sample[metric] for sample in samples[entrant])


@dataclass(frozen=True)
class Target:
    text: str
    #: From Anteroom's figure and the peer's: how they compare, and whether that meets the target.
    judge: Callable[[float, float], tuple[str, bool | None]]


def at_most(ratio: float) -> Target:
    return Target(f"at most {ratio}×", lambda ours, peer: (f"{ours / peer:.2f}×", ours <= ratio * peer))


def cheaper(factor: float) -> Target:
    def judge(ours: float, peer: float) -> tuple[str, bool]:
        return f"{peer / ours:.2f}× cheaper" if ours < peer else f"{ours / peer:.2f}× dearer", peer >= factor * ours

    return Target(f"{factor}× cheaper", judge)


def within_kib(most: float) -> Target:
    return Target(f"at most {most} KiB", lambda ours, _: (f"{ours:.1f} KiB", ours <= most))


NO_TARGET = Target("none", lambda ours, peer: (f"{ours / peer:.2f}×", None))
#: Ten times the size may cost a few more cache misses and a logarithm, and no more.
FLAT = at_most(1.25)


@dataclass(frozen=True)
class Row:
    trial: str
    title: str
    #: The entrant that Anteroom is compared with, and its name in the table.
    peer: str
    peer_title: str
    target: Target
    metric: str = "cpu_us"
    note: Callable[[Samples], str] = lambda _: ""


def haproxy(samples: Samples) -> str:
    return f"HAProxy: {median(samples, 'haproxy', 'cpu_us'):.1f} µs"


def redis_share(samples: Samples) -> str:
    ours, *peer = (median(samples, entrant, "redis_us") for entrant in samples)
    return f"of which Redis: {ours:.1f} and {peer[0]:.1f} µs"


def ceiling(samples: Samples) -> str:
    batched, alone = (median(samples, entrant, "redis_us") for entrant in ("anteroom", "unbatched"))
    return f"ours also settles, and takes {alone:.1f} µs unbatched; one sale's ceiling is {1e6 / batched:,.0f}/s"


def rate(samples: Samples) -> str:
    return f"at {median(samples, 'nginx', 'per_second'):,.0f} requests/s"


def memory(samples: Samples) -> str:
    larger, smaller = (median(samples, entrant, "memory_mib") for entrant in ("anteroom", "smaller"))
    return f"memory with Redis: {larger:.0f} and {smaller:.0f} MiB"


def growth(trial: str, title: str, size: int) -> Row:
    return Row(trial, title.format(f"{10 * size:,}"), "smaller", f"with {size:,}", FLAT, note=memory)


LUA = "nginx + Lua + Redis"
ROWS = [
    Row("proxy", "Limit, check a pass, proxy", "nginx", "nginx", at_most(1.1), note=haproxy),
    Row("refuse", "Refuse", "nginx", "nginx", at_most(1.0), note=haproxy),
    Row("poll", "Poll", "nginx+lua", LUA, cheaper(4), note=redis_share),
    Row("join", "Join", "nginx+lua", LUA, cheaper(4), note=redis_share),
    Row("reserve", "Reserve, proxy and settle", "nginx+lua", LUA, cheaper(1.5), note=redis_share),
    Row("sold-out", "Sold-out answer", "nginx+lua", LUA, cheaper(3), note=redis_share),
    Row("fleet", "Fleet-wide limit, proxy", "node", "our node limit", at_most(1.3), note=redis_share),
    Row("reserve", "Redis alone, per reservation", "nginx+lua", "one call each", cheaper(2), "redis_us", ceiling),
    Row("p99", "p99 at 70% of nginx's peak", "nginx", "nginx", at_most(1.2), "p99_us", rate),
    Row("idle", "Memory per idle connection", "nginx", "nginx", within_kib(4), "kib"),
    Row("tls", "Proxy over TLS", "nginx", "nginx", NO_TARGET),
    Row("workers", "Proxy with two workers", "nginx", "nginx", NO_TARGET),
    growth("fans", "Poll, {} fans", BASE_SIZE),
    growth("keys", "Limit and proxy, {} keys", BASE_SIZE),
    growth("routes", "Proxy, last of {} routes", BASE_ROUTES),
    growth("holds", "Reserve and release, {} holds", BASE_SIZE),
    growth("seats", "Reserve and release, {} seats", BASE_SIZE),
]
