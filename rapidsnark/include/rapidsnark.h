/* Groth16 proofs for circom on Bucketworks, behind the C interface of rapidsnark.
 *
 * A program that was compiled with rapidsnark's prover.h and verifier.h needs no change, only this library. The variables
 * BUCKETWORKS_SERVER and the others of docs/c.md choose where it computes. They are read whenever a key is taken in.
 *
 * - A function that fails writes a message to `error_msg`, cut to `error_msg_maxsize` bytes with its NUL. That buffer may
 *   be NULL. Any other NULL is an error. No message holds a value of the witness.
 * - The library reads the caller's memory only until a call returns.
 * - Any number of threads may call at once, on one prover too.
 */
#ifndef BUCKETWORKS_RAPIDSNARK_H
#define BUCKETWORKS_RAPIDSNARK_H

#ifdef __cplusplus
extern "C" {
#endif

#define PROVER_OK 0x0
#define PROVER_ERROR 0x1
/* The proof or its public inputs do not fit their buffer. */
#define PROVER_ERROR_SHORT_BUFFER 0x2
/* The witness has more variables than the key, or fewer. */
#define PROVER_INVALID_WITNESS_LENGTH 0x3

#define VERIFIER_VALID_PROOF 0x0
#define VERIFIER_INVALID_PROOF 0x1
#define VERIFIER_ERROR 0x2

/* Gives a size that is enough for any proof on BN254: 810 bytes. One on BLS12-381 needs 1114. */
void groth16_proof_size(unsigned long long *proof_size);

/* Give a size that is enough for the public inputs of a key: 82 bytes for each, and 4. */
int groth16_public_size_for_zkey_buf(const void *zkey_buffer, unsigned long long zkey_size,
                                     unsigned long long *public_size,
                                     char *error_msg, unsigned long long error_msg_maxsize);
int groth16_public_size_for_zkey_file(const char *zkey_path,
                                      unsigned long long *public_size,
                                      char *error_msg, unsigned long long error_msg_maxsize);

/* Take a key in, and give a prover for it. A key's file may be replaced or removed afterwards, but not changed in place. */
int groth16_prover_create(void **prover_object, const void *zkey_buffer, unsigned long long zkey_size,
                          char *error_msg, unsigned long long error_msg_maxsize);
int groth16_prover_create_zkey_file(void **prover_object, const char *zkey_path,
                                    char *error_msg, unsigned long long error_msg_maxsize);

/* Frees a prover that no call is using. NULL is ignored. */
void groth16_prover_destroy(void *prover_object);

/* Proves from the content of a .wtns file. A witness that does not satisfy the circuit is a PROVER_ERROR.
 *
 * `*proof_size` and `*public_size` say how many bytes each buffer has. What becomes of them depends on the result:
 * - PROVER_OK: each buffer holds compact JSON and a NUL, and each size is the length without the NUL.
 * - PROVER_ERROR_SHORT_BUFFER: neither buffer is written, and the sizes are those with which the call will succeed.
 * - Any other: neither the buffers nor the sizes are written.
 */
int groth16_prover_prove(void *prover_object,
                         const void *wtns_buffer, unsigned long long wtns_size,
                         char *proof_buffer, unsigned long long *proof_size,
                         char *public_buffer, unsigned long long *public_size,
                         char *error_msg, unsigned long long error_msg_maxsize);

/* The same with a key in place of a prover. The library keeps the last such key in memory, and takes the next one in only
 * if its content differs. */
int groth16_prover(const void *zkey_buffer, unsigned long long zkey_size,
                   const void *wtns_buffer, unsigned long long wtns_size,
                   char *proof_buffer, unsigned long long *proof_size,
                   char *public_buffer, unsigned long long *public_size,
                   char *error_msg, unsigned long long error_msg_maxsize);
int groth16_prover_zkey_file(const char *zkey_path,
                             const void *wtns_buffer, unsigned long long wtns_size,
                             char *proof_buffer, unsigned long long *proof_size,
                             char *public_buffer, unsigned long long *public_size,
                             char *error_msg, unsigned long long error_msg_maxsize);

/* Verifies a proof. The first three are the contents of proof.json, public.json and verification_key.json. The result is
 * one of the VERIFIER codes, of which only VERIFIER_ERROR comes with a message. */
int groth16_verify(const char *proof, const char *inputs, const char *verification_key,
                   char *error_msg, unsigned long error_msg_maxsize);

#ifdef __cplusplus
}
#endif

#endif
