// Roundabout ways to plain results, which generated kernels call.
struct Record { lo: u32, hi: u32 }
struct Tailed { head: u32, items: array<u32> }

fn lesser(a: u32, b: u32) -> u32 {
    if a < b {
        return a;
    }
    return b;
}

fn bump(cell: ptr<function, u32>) {
    *cell += 1u;
}

fn counted_up(start: u32, steps: u32) -> u32 {
    var sum = start;
    for (var step = 0u; step < steps; step++) {
        bump(&sum);
    }
    return sum;
}

fn next_multiple_of_four(start: u32) -> u32 {
    var found = start;
    for (var step = 0u; step < 4u; step++) {
        if found % 4u == 0u {
            break;
        }
        found++;
    }
    return found;
}

fn switched(selector: u32, a: u32, b: u32) -> u32 {
    var chosen = a;
    switch selector % 3u {
        case 0u: {}
        case 1u: { return b; }
        default: { chosen = b; }
    }
    return chosen;
}

fn picked(selector: u32, a: u32, b: u32) -> u32 {
    var both = array(a, a);
    both[selector & 1u] = b;
    return both[1];
}
