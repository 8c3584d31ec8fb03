// One lane's part in a meeting of a relay's groups.
//
// Nothing promises that groups run at the same time, so no group waits for ever. One whose patience
// ends calls the meeting off. Every group then leaves as it comes to that meeting, except the last,
// which does the rest of the work alone. So a relay ends however its groups are scheduled.
//
// The whole state is one word, so relaxed atomics agree on the order of its changes. Apart from
// its top bit it is zero between meetings, and so needs no clearing between runs.

@group(0) @binding(0) var<storage, read_write> word: atomic<u32>;

// Each meeting flips this, with the last arrival.
const PHASE = 1u << 31u;
const ARRIVAL = 1u << 13u;
const DEPARTURE = 1u << 2u;
// The two lowest bits each call off the meetings of one phase. With only one, a slow group could
// not tell its own meeting from the next.
const CALLED_OFF = 1u;

// Lowering sets these.
var<private> groups: u32;
var<private> rank: u32;
var<private> patience: u32;

// As `lower/emit/relay.rs` numbers them.
const TOGETHER = 0u;
const ALONE = 1u;
const DISMISSED = 2u;
var<workgroup> outcome: u32;

@compute @workgroup_size(1)
fn attend() {
    // All arrivals together add up to PHASE.
    let arrival = select(ARRIVAL, PHASE - (groups - 1u) * ARRIVAL, rank == 0u);
    let before = atomicAdd(&word, arrival);
    let phase = before & PHASE;
    let called_off = CALLED_OFF << (phase / PHASE);
    let ends = PHASE | called_off;

    var seen = before + arrival;
    for (var polls = 0u; (seen & ends) == phase && polls < patience; polls++) {
        seen = atomicLoad(&word);
    }
    // This fails only when another group has changed the word, which each does twice at most.
    while (seen & ends) == phase {
        let swap = atomicCompareExchangeWeak(&word, seen, seen | called_off);
        seen = select(swap.old_value, seen | called_off, swap.exchanged);
    }

    outcome = TOGETHER;
    if (seen & called_off) != 0u {
        outcome = DISMISSED;
        if atomicAdd(&word, DEPARTURE) % ARRIVAL / DEPARTURE == groups - 1u {
            atomicStore(&word, 0u);
            outcome = ALONE;
        }
    }
}
