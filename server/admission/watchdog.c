#include "server/admission/watchdog.h"

#include <math.h>
#include <poll.h>
#include <sys/socket.h>

#include "core/base/clock.h"

static void cut(Client *client) {
    if (!atomic_exchange(&client->is_cut, true))
        shutdown(client->socket, SHUT_RDWR);
}

static void make_room(Watchdog *watchdog) {
    size_t n_open = 0;
    Client *longest = NULL;
    double since = INFINITY;
    for (Client *client = watchdog->first; client; client = client->next) {
        if (client->is_cut)
            continue;
        n_open++;
        double own = client->waiting_since;
        if (own < since) {
            since = own;
            longest = client;
        }
    }
    if (longest && n_open >= watchdog->options->max_connections)
        cut(longest);
}

void watchdog_add(Watchdog *watchdog, Client *client, int socket) {
    *client = (Client){.options = watchdog->options, .socket = socket, .link = &watchdog->first};
    client_become_idle(client);
    pthread_mutex_lock(&watchdog->lock);
    make_room(watchdog);
    if ((client->next = watchdog->first))
        client->next->link = &client->next;
    watchdog->first = client;
    pthread_mutex_unlock(&watchdog->lock);
}

void watchdog_remove(Watchdog *watchdog, Client *client) {
    pthread_mutex_lock(&watchdog->lock);
    if ((*client->link = client->next))
        client->next->link = client->link;
    pthread_mutex_unlock(&watchdog->lock);
}

static void cut_each(Watchdog *watchdog, bool (*deserves)(const Client *client, double now)) {
    double now = clock_now();
    pthread_mutex_lock(&watchdog->lock);
    for (Client *client = watchdog->first; client; client = client->next)
        if (!deserves || deserves(client, now))
            cut(client);
    pthread_mutex_unlock(&watchdog->lock);
}

static bool is_out_of_time(const Client *client, double now) {
    return now > client->deadline;
}

static bool is_slow(const Client *client, double now) {
    return !client->is_idle && now - client->waiting_since > client->options->client_timeout / 10;
}

void watchdog_sweep(Watchdog *watchdog) {
    cut_each(watchdog, is_out_of_time);
}

void watchdog_shed(Watchdog *watchdog) {
    cut_each(watchdog, is_slow);
}

void watchdog_cut_all(Watchdog *watchdog) {
    cut_each(watchdog, NULL);
}

ClientCount watchdog_count(Watchdog *watchdog) {
    ClientCount count = {0};
    pthread_mutex_lock(&watchdog->lock);
    for (const Client *client = watchdog->first; client; client = client->next) {
        count.n_open++;
        count.n_busy += !client->is_idle;
    }
    pthread_mutex_unlock(&watchdog->lock);
    return count;
}

void client_become_idle(Client *client) {
    double now = clock_now();
    client->is_idle = true;
    client->deadline = now + client->options->idle_timeout;
    client->waiting_since = now;
}

void client_start_transfer(Client *client) {
    client->deadline = client->waiting_since = INFINITY;
    client->is_idle = false;
    client->in_hand = client->options->client_timeout;
    client->waited = 0;
}

static double worth(const Client *client, size_t n_bytes) {
    return (double)n_bytes / (double)client->options->min_rate;
}

void client_wait(Client *client, size_t n_unwatched) {
    double now = client->wait_began = clock_now();
    client->waiting_since = now - client->waited;
    client->deadline = now + client->in_hand + worth(client, n_unwatched);
}

void client_progress(Client *client, size_t n_bytes) {
    double spent = 0;
    if (client->deadline != INFINITY) {
        spent = clock_now() - client->wait_began;
        client->deadline = client->waiting_since = INFINITY;
    }
    client->waited += spent;
    client->in_hand =
        fmin(client->in_hand - spent + worth(client, n_bytes), client->options->client_timeout);
}

bool client_has_left(void *client) {
    struct pollfd event = {.fd = ((Client *)client)->socket, .events = POLLRDHUP};
    return poll(&event, 1, 0) > 0;
}
