// From the sorted list to one point for each bit of a bucket's index.
//
// Threads take segments of equal length, whatever the buckets are, so skewed scalars cost no more
// than uniform ones. A bucket belongs to the segment with its first entry. Each later segment that
// it reaches leaves a carry, and the carries are added in a tree.

KERNEL clear_buckets(u32 threads, GLOBAL point *buckets) {
    if (THREAD < threads) buckets[THREAD] = infinity();
}

CAPPED_KERNEL accumulate(u32 threads, GLOBAL const entry *entries, GLOBAL const u32 *starts,
                        u32 count, u32 length, GLOBAL const u32 *arena, GLOBAL point *buckets,
                        GLOBAL point *carries) {
    if (THREAD >= threads) return;
    u32 first = THREAD * length;
    u32 end = min(first + length, count), bucket = entries[first].bucket & ~SIGN;
    GLOBAL point *target = carries + THREAD;
    point sum = infinity();
    if (starts[bucket] == first) {
        target = buckets + bucket;
        sum = *target;
    }
#pragma unroll 1
    for (u32 i = first; i < end; i++) {
        entry next = entries[i];
        if ((next.bucket & ~SIGN) != bucket) {
            *target = sum;
            bucket = next.bucket & ~SIGN;
            target = buckets + bucket;
            sum = *target;
        }
        base term = *(GLOBAL const base *)(arena + 4 * (u64)next.address);
        sum = add_base(sum, term, next.bucket >= SIGN);
    }
    *target = sum;
}

// One level of the tree: adds FAN carries that are `step` apart. The root goes to its bucket.
KERNEL merge(u32 threads, GLOBAL const entry *entries, GLOBAL const u32 *starts, u32 length,
             u32 step, GLOBAL point *buckets, GLOBAL point *carries) {
    if (THREAD >= threads) return;
    u32 bucket = entries[THREAD * length].bucket & ~SIGN;
    u32 first = starts[bucket] / length + 1, end = (starts[bucket + 1] - 1) / length + 1;
    if (THREAD < first || (THREAD - first) % (FAN * step) != 0) return;
    if (step > 1 && THREAD + step >= end) return;

    bool root = end - first <= FAN * step;
    GLOBAL point *target = root ? buckets + bucket : carries + THREAD;
    point sum = *target;
#pragma unroll 1
    for (u32 i = root ? THREAD : THREAD + step; i < min(end, THREAD + FAN * step); i += step)
        sum = add_points(sum, carries[i]);
    *target = sum;
}

// Adding the upper half of a set's buckets to the lower half removes the top bit of each index, and
// the plain sum of that upper half is the point for that bit. Those sums fold in the same round.
KERNEL fold(u32 threads, GLOBAL point *buckets, u32 index_bits, u32 bit) {
    if (THREAD >= threads) return;
    u32 run = THREAD >> bit, runs = index_bits - bit, higher = run % runs;
    u32 start = (run / runs << index_bits) + (higher ? 1u << (bit + higher) : 0);
    GLOBAL point *lower = buckets + start + (THREAD & ((1u << bit) - 1));
    *lower = add_points(*lower, lower[1u << bit]);
}

// For each set, the sum of all its buckets and then the point for each bit.
KERNEL collect(u32 threads, GLOBAL const point *buckets, u32 index_bits, GLOBAL point *sums) {
    if (THREAD >= threads) return;
    u32 set = THREAD / (index_bits + 1), rank = THREAD % (index_bits + 1);
    sums[THREAD] = buckets[(set << index_bits) + ((1u << rank) >> 1)];
}
