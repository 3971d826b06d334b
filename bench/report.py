"""The results as a Markdown table and as a chart."""

from html import escape

HEAD = "| job | clientagent | floor | best peer | its cost | ratio |\n|---|--:|--:|---|--:|--:|"


def best(costs):
    """The cheapest peer, and how many times our cost it has."""
    peers = {name: cost for name, cost in costs.items() if name not in ("clientagent", "floor")}
    name = min(peers, key=peers.get)
    return name, peers[name] / costs["clientagent"]


def shown(label, cost):
    if cost is None:
        return ""
    if label.startswith("memory"):
        return f"{cost / 2**20:.1f} MiB"
    return (
        f"{cost * 1e3:,.{int(cost < 0.1)}f} ms"
        if cost >= 1e-3
        else f"{cost * 1e6:.{int(cost < 1e-4)}f} µs"
    )


def row(label, costs):
    peer, ratio = best(costs)
    ours, floor, theirs = (shown(label, costs.get(name)) for name in ("clientagent", "floor", peer))
    return f"| {label} | {ours} | {floor} | {peer} | {theirs} | {ratio:.1f}x |"


def every_client(results):
    """A table of the jobs in which all the chat clients took part."""
    most = max(results.values(), key=len)
    lines = [f"| job | {' | '.join(most)} |", "|---|" + "--:|" * len(most)]
    for label, costs in results.items():
        if costs.keys() == most.keys():
            lines.append(f"| {label} | {' | '.join(shown(label, c) for c in costs.values())} |")
    return "\n".join(lines)


def chart(results):
    """For each job, a bar of our cost as a share of the best peer's."""
    left, width, height = 290, 360, 22 * len(results) + 50
    marks = ['<rect width="100%" height="100%" fill="#fff"/>']
    for share, name in ((0.5, "half"), (1, "best peer")):
        x = left + width * share
        marks.append(f'<path d="M{x} 26V{height - 12}" stroke="#889" stroke-dasharray="3"/>')
        marks.append(f'<text x="{x}" y="20" text-anchor="middle">{name}</text>')
    for index, (label, costs) in enumerate(results.items()):
        y, share = 46 + 22 * index, 1 / best(costs)[1]
        marks.append(f'<text x="{left - 8}" y="{y}" text-anchor="end">{escape(label)}</text>')
        bar = f'x="{left}" y="{y - 12}" width="{width * share:.0f}" height="15"'
        marks.append(f'<rect {bar} fill="#2563eb"/>')
        marks.append(f'<text x="{left + width * share + 5:.0f}" y="{y}">{share:.0%}</text>')
    size = f'width="{left + width + 70}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *marks, "</svg>\n"])
