/* Asks a server what is in a JPEG, and prints a line for each object.
 *
 *   cc client.c -o client -lzmq -lmsgpackc      (Debian: libzmq3-dev, libmsgpack-dev)
 *   SIGHTMARK_CODE=sm1-... ./client tcp://server:5577 photo.jpg
 */
#include <msgpack.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

static char jpeg[8000000];

static void pack_text(msgpack_packer *packer, const char *text) {
    msgpack_pack_str_with_body(packer, text, strlen(text));
}

static msgpack_object field(msgpack_object map, const char *name) {
    for (size_t i = 0; map.type == MSGPACK_OBJECT_MAP && i < map.via.map.size; i++) {
        msgpack_object key = map.via.map.ptr[i].key;
        if (key.type == MSGPACK_OBJECT_STR && key.via.str.size == strlen(name) &&
            !memcmp(key.via.str.ptr, name, key.via.str.size))
            return map.via.map.ptr[i].val;
    }
    return (msgpack_object){MSGPACK_OBJECT_NIL};
}

/* A pairing code is "sm1-", the server's public key, "-" and our secret key, in hexadecimal. */
static void use_keys(void *socket, const char *code) {
    unsigned char keys[2][32];
    char secret[41], public[41];
    for (int i = 0; i < 64; i++) sscanf(code + 4 + 2 * i + i / 32, "%2hhx", &keys[i / 32][i % 32]);
    zmq_curve_public(public, zmq_z85_encode(secret, keys[1], 32));
    zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, keys[0], 32);
    zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, keys[1], 32);
    zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, public, 40);
}

int main(int count, char **arguments) {
    FILE *file = count == 3 ? fopen(arguments[2], "rb") : NULL;
    if (!file) return fputs("usage: client ENDPOINT PHOTO.jpg\n", stderr), 2;
    size_t size = fread(jpeg, 1, sizeof jpeg, file);

    msgpack_sbuffer request;
    msgpack_packer packer;
    msgpack_sbuffer_init(&request);
    msgpack_packer_init(&packer, &request, msgpack_sbuffer_write);
    msgpack_pack_map(&packer, 4);
    pack_text(&packer, "version"), msgpack_pack_int(&packer, 1);
    pack_text(&packer, "type"), pack_text(&packer, "recognize");
    pack_text(&packer, "request_id"), msgpack_pack_int(&packer, 1);
    pack_text(&packer, "jpeg"), msgpack_pack_bin_with_body(&packer, jpeg, size);

    void *socket = zmq_socket(zmq_ctx_new(), ZMQ_DEALER);
    int wait_ms = 10000;
    zmq_setsockopt(socket, ZMQ_RCVTIMEO, &wait_ms, sizeof wait_ms);
    const char *code = getenv("SIGHTMARK_CODE");
    if (code && strlen(code) == 133) use_keys(socket, code);
    zmq_msg_t data;
    zmq_msg_init(&data);
    msgpack_unpacked reply;
    msgpack_unpacked_init(&reply);
    if (zmq_connect(socket, arguments[1]) || zmq_send(socket, request.data, request.size, 0) < 0 ||
        zmq_msg_recv(&data, socket, 0) < 0 ||
        msgpack_unpack_next(&reply, zmq_msg_data(&data), zmq_msg_size(&data), NULL) <= 0)
        return fputs("no answer\n", stderr), 1;

    msgpack_object objects = field(reply.data, "objects");
    if (objects.type != MSGPACK_OBJECT_ARRAY) {
        msgpack_object_print(stderr, field(reply.data, "message"));
        return 1;
    }
    for (size_t i = 0; i < objects.via.array.size; i++) {
        msgpack_object found = objects.via.array.ptr[i];
        msgpack_object_print(stdout, field(found, "id")), putchar('\t');
        msgpack_object_print(stdout, field(found, "corners")), putchar('\n');
    }
    return 0;
}
