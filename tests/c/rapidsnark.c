/* Calls librapidsnark on the files in the current folder.
 *
 * With no argument, it makes a proof for each line of stdin, writes it to c_proof.json and c_public.json, and answers "ok" or
 * the code and the message. With the argument "conventions", it asserts how every function treats its buffers and its errors.
 * Each buffer there has exactly the size that the library is told, so that the sanitizer sees any byte too many.
 */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rapidsnark.h"

typedef unsigned long long size;

/* A NUL follows the bytes. */
typedef struct {
    char *bytes;
    size length;
} buffer;

static char message[512];
#define MESSAGE message, sizeof message
#define FAILS(call, code, words) (message[0] = 0, assert((call) == (code)), assert(strstr(message, words)))

static buffer read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    buffer content;
    assert(file && fseek(file, 0, SEEK_END) == 0);
    content.length = ftell(file);
    content.bytes = calloc(content.length + 1, 1);
    rewind(file);
    assert(fread(content.bytes, 1, content.length, file) == content.length);
    fclose(file);
    return content;
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int serve(void) {
    char line[8], proof[2048], inputs[2048];
    while (fgets(line, sizeof line, stdin)) {
        buffer key = read_file("circuit.zkey"), witness = read_file("witness.wtns");
        size proof_size = sizeof proof, public_size = sizeof inputs;
        int code = groth16_prover(key.bytes, key.length, witness.bytes, witness.length, proof, &proof_size, inputs,
                                  &public_size, MESSAGE);
        if (code == PROVER_OK) {
            write_file("c_proof.json", proof);
            write_file("c_public.json", inputs);
            puts("ok");
        } else {
            printf("%d %s\n", code, message);
        }
        fflush(stdout);
        free(key.bytes);
        free(witness.bytes);
    }
    return 0;
}

static buffer witness, verification_key;
static void *prover;

/* Proves into buffers of these sizes, and checks what has become of them. */
static int prove(buffer wtns, size *proof_size, size *public_size, char *error, size error_size) {
    size given[2] = {*proof_size, *public_size};
    char *proof = memset(malloc(given[0]), '#', given[0]), *inputs = memset(malloc(given[1]), '#', given[1]);
    int code = groth16_prover_prove(prover, wtns.bytes, wtns.length, proof, proof_size, inputs, public_size, error, error_size);
    if (code == PROVER_OK) {
        assert(*proof_size == strlen(proof) && *public_size == strlen(inputs));
        assert(!strpbrk(proof, " \n") && !strpbrk(inputs, " \n") && !strstr(proof, "curve"));
        assert(groth16_verify(proof, inputs, verification_key.bytes, NULL, 0) == VERIFIER_VALID_PROOF);
    } else {
        assert(proof[0] == '#' && inputs[0] == '#');
        assert(code == PROVER_ERROR_SHORT_BUFFER || (*proof_size == given[0] && *public_size == given[1]));
    }
    free(proof);
    free(inputs);
    return code;
}

static void *prove_on_a_thread(void *unused) {
    size proof_size = 810, public_size = 86;
    assert(prove(witness, &proof_size, &public_size, NULL, 0) == PROVER_OK);
    return unused;
}

static void check_sizes(void) {
    buffer key = read_file("circuit.zkey");
    size proof_size = 0, public_size = 0, length;
    groth16_proof_size(&proof_size);
    assert(groth16_public_size_for_zkey_buf(key.bytes, key.length, &public_size, MESSAGE) == PROVER_OK);
    assert(proof_size == 810 && public_size == 86);
    public_size = 0;
    assert(groth16_public_size_for_zkey_file("circuit.zkey", &public_size, MESSAGE) == PROVER_OK && public_size == 86);
    FAILS(groth16_public_size_for_zkey_buf(key.bytes, key.length - 1, &public_size, MESSAGE), PROVER_ERROR, "wrong length");
    FAILS(groth16_public_size_for_zkey_file("absent", &public_size, MESSAGE), PROVER_ERROR, "absent: No such file");

    assert(groth16_prover_create(&prover, key.bytes, key.length, MESSAGE) == PROVER_OK);
    free(key.bytes);
    assert(prove(witness, &proof_size, &public_size, MESSAGE) == PROVER_OK);
    /* The length of the public inputs leaves no room for their NUL. */
    length = public_size;
    proof_size = 810;
    FAILS(prove(witness, &proof_size, &public_size, MESSAGE), PROVER_ERROR_SHORT_BUFFER, "need buffers of 810 and");
    assert(public_size == length + 1);
    proof_size = 1;
    assert(prove(witness, &proof_size, &public_size, MESSAGE) == PROVER_ERROR_SHORT_BUFFER && proof_size == 810);
    assert(prove(witness, &proof_size, &public_size, MESSAGE) == PROVER_OK);
}

static void check_errors(void) {
    buffer longer = read_file("longer.wtns"), wrong = read_file("wrong.wtns");
    size proof_size = 810, public_size = 86;
    char *short_message = malloc(8), text[810];
    void *unmade = NULL;
    FAILS(prove(longer, &proof_size, &public_size, MESSAGE), PROVER_INVALID_WITNESS_LENGTH, "has 8 variables");
    FAILS(prove(wrong, &proof_size, &public_size, MESSAGE), PROVER_ERROR, "does not satisfy");
    FAILS(prove(verification_key, &proof_size, &public_size, MESSAGE), PROVER_ERROR, "wtns");
    assert(prove(longer, &proof_size, &public_size, short_message, 8) == PROVER_INVALID_WITNESS_LENGTH);
    assert(prove(longer, &proof_size, &public_size, short_message + 8, 0) == PROVER_INVALID_WITNESS_LENGTH);
    assert(prove(longer, &proof_size, &public_size, NULL, 99) == PROVER_INVALID_WITNESS_LENGTH);
    assert(strcmp(short_message, "the wit") == 0);

    FAILS(groth16_prover_create(&unmade, witness.bytes, witness.length, MESSAGE), PROVER_ERROR, "not a zkey file");
    FAILS(groth16_prover_create(&unmade, NULL, 9, MESSAGE), PROVER_ERROR, "`zkey_buffer` is NULL");
    FAILS(groth16_prover_create_zkey_file(&unmade, NULL, MESSAGE), PROVER_ERROR, "`zkey_path` is NULL");
    FAILS(groth16_prover_create_zkey_file(NULL, "circuit.zkey", MESSAGE), PROVER_ERROR, "`prover_object` is NULL");
    FAILS(groth16_prover_prove(NULL, text, 1, text, &proof_size, text, &public_size, MESSAGE), PROVER_ERROR, "`prover_object`");
    FAILS(groth16_prover_prove(prover, text, 1, text, NULL, text, &public_size, MESSAGE), PROVER_ERROR, "`proof_size`");
    assert(unmade == NULL);
    groth16_prover_destroy(NULL);
    groth16_proof_size(NULL);
    free(short_message);
    free(longer.bytes);
    free(wrong.bytes);
}

static void check_verifier(void) {
    char proof[810], inputs[86], *key = verification_key.bytes, *digit;
    size proof_size = sizeof proof, public_size = sizeof inputs;
    assert(groth16_prover_zkey_file("circuit.zkey", witness.bytes, witness.length, proof, &proof_size, inputs, &public_size,
                                    MESSAGE) == PROVER_OK);
    assert(groth16_verify(proof, inputs, key, MESSAGE) == VERIFIER_VALID_PROOF);
    assert(groth16_verify(proof, "[\"1\"]", key, MESSAGE) == VERIFIER_INVALID_PROOF);
    FAILS(groth16_verify(proof, "[]", key, MESSAGE), VERIFIER_ERROR, "there are 0 public inputs, but the key is for 1");
    /* The group order, which would otherwise pass for zero. */
    FAILS(groth16_verify(proof, "[\"21888242871839275222246405745257275088548364400416034343698204186575808495617\"]", key,
                         MESSAGE), VERIFIER_ERROR, "below the group order");
    FAILS(groth16_verify("{", inputs, key, MESSAGE), VERIFIER_ERROR, "the proof: ");
    FAILS(groth16_verify(key, inputs, key, MESSAGE), VERIFIER_ERROR, "the proof: a point is missing");
    FAILS(groth16_verify(proof, inputs, proof, MESSAGE), VERIFIER_ERROR, "the verification key: ");
    FAILS(groth16_verify(proof, NULL, key, MESSAGE), VERIFIER_ERROR, "`inputs` is NULL");
    /* A point that is off the curve. */
    digit = strstr(proof, "\",") - 1;
    *digit ^= 1;
    assert(groth16_verify(proof, inputs, key, MESSAGE) == VERIFIER_INVALID_PROOF);
}

int main(int count, char **arguments) {
    pthread_t threads[3];
    int index;
    if (count == 1) return serve();
    assert(strcmp(arguments[1], "conventions") == 0);
    witness = read_file("witness.wtns");
    verification_key = read_file("verification_key.json");
    check_sizes();
    check_errors();
    check_verifier();

    groth16_prover_destroy(prover);
    assert(groth16_prover_create_zkey_file(&prover, "circuit.zkey", MESSAGE) == PROVER_OK);
    for (index = 0; index < 3; index++) assert(pthread_create(&threads[index], NULL, prove_on_a_thread, NULL) == 0);
    for (index = 0; index < 3; index++) assert(pthread_join(threads[index], NULL) == 0);
    groth16_prover_destroy(prover);
    return 0;
}
