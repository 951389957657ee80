/* An onbeat loop inside GLib's. A GLib timeout starts a fiber, which ends the program. */
#include "example.h"

#include <glib.h>

typedef struct {
    GSource source;
    onbeat_loop loop;
    GMainLoop *host;
    gint64 due;
} Guest;

static gboolean prepare(GSource *source, gint *timeout_ms) {
    Guest *guest = (Guest *)source;
    int64_t limit = onbeat_loop_prepare(guest->loop);
    *timeout_ms = limit == ONBEAT_FOREVER ? -1 : (gint)MIN((limit - 1) / 1000000 + 1, G_MAXINT);
    guest->due = *timeout_ms < 0 ? G_MAXINT64 : onbeat_now() + limit;
    return limit <= 0;
}

/* GLib dispatches by itself when the descriptor is readable. */
static gboolean check(GSource *source) { return onbeat_now() >= ((Guest *)source)->due; }

static gboolean dispatch(GSource *source, GSourceFunc callback, gpointer data) {
    (void)callback, (void)data;
    must(onbeat_loop_dispatch(((Guest *)source)->loop, ONBEAT_MS(2)));
    return G_SOURCE_CONTINUE;
}

static int count_beats(void *data) {
    Guest *guest = data;
    for (int beat = 1; beat <= 3; beat++) {
        must(onbeat_sleep(ONBEAT_US(2500)));
        printf("beat %d\n", beat);
    }
    g_main_loop_quit(guest->host);
    return 0;
}

static gboolean start_fiber(gpointer data) {
    must(onbeat_spawn_fiber(((Guest *)data)->loop, count_beats, data, NULL, NULL, NULL));
    return G_SOURCE_REMOVE;
}

int main(void) {
    static GSourceFuncs functions = {.prepare = prepare, .check = check, .dispatch = dispatch};
    GSource *source = g_source_new(&functions, sizeof(Guest));
    Guest *guest = (Guest *)source;
    guest->host = g_main_loop_new(NULL, FALSE);
    must(onbeat_loop_create(NULL, &guest->loop));
    g_source_add_unix_fd(source, must(onbeat_loop_fd(guest->loop)), G_IO_IN);
    g_source_attach(source, NULL);

    g_timeout_add(5, start_fiber, guest);
    g_main_loop_run(guest->host);

    g_source_destroy(source);
    must(onbeat_loop_destroy(guest->loop, 0));
    g_main_loop_unref(guest->host);
    g_source_unref(source);
    return 0;
}
