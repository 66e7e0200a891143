// From scalars to a list of signed bases that is sorted by bucket: a counting sort.
//
// Every kernel takes the number of its threads first, since a launch is rounded up to whole blocks.

#define SIGN 0x80000000u

// The bits `low..low + width` of each scalar make one digit, for a set of buckets and a column.
typedef struct {
    u32 low, width, first_bucket, column;
} digit_bits;

// A bucket with the digit's sign, and where the base is, in units of 16 bytes.
typedef struct ALIGNED(8) {
    u32 bucket, address;
} entry;

// A digit before the sort: its bucket with its sign, or NO_BUCKET, and its rank in that bucket.
typedef struct ALIGNED(8) {
    u32 bucket, rank;
} tag;

#define NO_BUCKET 0xffffffffu

KERNEL clear_words(u32 threads, GLOBAL u32 *words) {
    if (THREAD < threads) words[THREAD] = 0;
}

// Refuses a scalar that is not below the order, leaving the complement of the least such index in
// `fault`. If it may, replaces one above r / 2 by its negative, and marks that in the top bit.
KERNEL recode(u32 threads, GLOBAL u32 *scalars, u32 negate, GLOBAL u32 *fault) {
    if (THREAD >= threads) return;
    GLOBAL u32 *scalar = scalars + THREAD * SCALAR_WORDS;
    const u32 order[SCALAR_WORDS] = ORDER;
    u32 opposite[SCALAR_WORDS], borrow = 0;
    bool below = false, shorter = false;
#pragma unroll
    for (int i = 0; i < SCALAR_WORDS; i++) {
        u32 word = scalar[i];
        u64 difference = (u64)order[i] - word - borrow;
        opposite[i] = (u32)difference;
        borrow = (u32)(difference >> 63);
        below = word == order[i] ? below : word < order[i];
        shorter = opposite[i] == word ? shorter : opposite[i] < word;
    }
    if (!below) ATOMIC_MAX(fault, ~THREAD);
    if (!(below && shorter && negate)) return;
    opposite[SCALAR_WORDS - 1] |= SIGN;
#pragma unroll
    for (int i = 0; i < SCALAR_WORDS; i++) scalar[i] = opposite[i];
}

// Word i of a magnitude of `bits` bits, for any i.
INLINE u32 word_of(GLOBAL const u32 *scalar, u32 bits, u32 i) {
    if (i >= (bits + 31) / 32) return 0;
    return bits - 32 * i >= 32 ? scalar[i] : scalar[i] & ((1u << bits % 32) - 1);
}

// Booth's digit: its own bits, plus the bit below, minus twice the top bit's worth. No carry
// runs between digits. It is returned as its magnitude, with SIGN if it is negative.
INLINE u32 digit(GLOBAL const u32 *scalar, u32 bits, digit_bits at) {
    u32 from = at.low + 31, mask = (2u << at.width) - 1;
    u64 words = (u64)word_of(scalar, bits, from / 32) << 32 | word_of(scalar, bits, from / 32 - 1);
    u32 value = (u32)(words >> from % 32) & mask;
    return value >> at.width ? ((value ^ mask) + 1) >> 1 | SIGN : (value + 1) >> 1;
}

// Counts each bucket's entries, and tags each digit. The tags of one digit of all the scalars lie
// together.
KERNEL count(u32 threads, GLOBAL const u32 *scalars, u32 words, u32 bits,
             GLOBAL const digit_bits *digits, u32 each, GLOBAL u32 *counts, GLOBAL tag *tags) {
    if (THREAD >= threads) return;
    GLOBAL const u32 *scalar = scalars + THREAD * words;
    u32 sign = bits < 32 * words ? scalar[words - 1] & SIGN : 0;
    for (u32 d = 0; d < each; d++) {
        u32 value = digit(scalar, bits, digits[d]), weight = value & ~SIGN;
        tag next = {NO_BUCKET, 0};
        if (weight != 0) {
            u32 bucket = digits[d].first_bucket + weight - 1;
            next.bucket = bucket | ((value ^ sign) & SIGN);
            next.rank = take_rank(counts, bucket);
        }
        tags[d * threads + THREAD] = next;
    }
}

// A scan goes up a tree of sums and down again. Its levels follow each other in `tree`, and each
// is padded with zeros to whole runs.
KERNEL scan_up(u32 threads, GLOBAL u32 *tree, u32 level, u32 above) {
    if (THREAD >= threads) return;
    u32 sum = 0;
    for (u32 i = 0; i < RUN; i++) sum += tree[level + THREAD * RUN + i];
    tree[above + THREAD] = sum;
}

// The top level has one run and nothing above it, which `above` says by being zero.
KERNEL scan_down(u32 threads, GLOBAL u32 *tree, u32 level, u32 above) {
    if (THREAD >= threads) return;
    u32 sum = above ? tree[above + THREAD] : 0;
    for (u32 i = level + THREAD * RUN; i < level + (THREAD + 1) * RUN; i++) {
        u32 size = tree[i];
        tree[i] = sum;
        sum += size;
    }
}

// One thread for each tag, so that the threads which run together write to one set of buckets. That
// set's entries fit the cache, where the scattered writes meet before they go to memory.
//
// The `count` scalars come in runs. A row of `runs` has a run's first scalar, and then the address
// of its first base in each column.
KERNEL scatter(u32 threads, u32 count, GLOBAL const digit_bits *digits, GLOBAL const u32 *starts,
               GLOBAL const tag *tags, GLOBAL const u32 *runs, u32 rows, u32 row_words,
               GLOBAL entry *entries) {
    if (THREAD >= threads) return;
    tag own = tags[THREAD];
    if (own.bucket == NO_BUCKET) return;
    u32 start = starts[own.bucket & ~SIGN], scalar = THREAD % count;
    while (rows > 1) {
        u32 lower = rows / 2;
        bool later = runs[lower * row_words] <= scalar;
        runs += later ? lower * row_words : 0;
        rows = later ? rows - lower : lower;
    }
    u32 offset = (scalar - runs[0]) * (u32)(sizeof(base) / 16);
    entry sorted = {own.bucket, runs[1 + digits[THREAD / count].column] + offset};
    entries[start + own.rank] = sorted;
}
