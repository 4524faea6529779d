#include "server/call/question.h"

#include "api/endpoints/endpoint.h"
#include "core/io/file.h"

/* "forward" for "/v1/forward". */
static const char *short_name(const char *path) {
    path += path[0] == '/';
    return text_starts_with(path, "v1/") ? path + strlen("v1/") : path;
}

static bool refuse_route(const char *route, Error *error) {
    Nearest nearest = {.word = route ? short_name(route) : ""};
    WordList names = {0};
    for (const Endpoint *const *known = ENDPOINTS; *known; known++) {
        nearest_offer(&nearest, short_name((*known)->path));
        word_list_add(&names, short_name((*known)->path));
    }
    if (!route || route[0] == '{')
        return usage_error(error, "call needs a route: attnd call ROUTE [JSON]. There are %s.",
                           names.text);
    if (strstr(route, "://"))
        return usage_error(error, "call answers by itself, and asks no server. Give only the "
                                  "route, such as `forward`, or send the request with curl.");
    if (nearest.is_close)
        return usage_error(error, "There is no route \"%.100s\".%s", route,
                           nearest_hint(&nearest).text);
    return usage_error(error, "There is no route \"%.100s\". There are %s.", route, names.text);
}

static bool find_route(const char *route, Arena *arena, Question *question) {
    static const char *const ROOTS[] = {"/v1/", "/"};
    for (size_t i = 0; route && i < COUNT_OF(ROOTS); i++) {
        if (!(question->path = arena_printf(arena, "%s%s", ROOTS[i], short_name(route))))
            return false;
        if ((question->method = api_route(question->path).method))
            return true;
    }
    return refuse_route(route, arena->error);
}

/* No one JSON text has these. */
static bool has_two_objects(Text body) {
    return memmem(body.data, body.size, "}\n{", 3) || memmem(body.data, body.size, "}\r\n{", 4);
}

bool question_read(const char *route, const char *json, Arena *arena, Question *question) {
    *question = (Question){0};
    if (!find_route(route, arena, question))
        return false;
    if (strcmp(question->method, "GET") == 0) {
        question->body = text_of("");
        return !json || usage_error(arena->error, "%s takes no JSON. Leave it out.", route);
    }
    if (!json)
        return true;
    if (file_exists(json))
        return usage_error(arena->error,
                           "%s is a file. Write @%s for one request, or < %s for one on each line.",
                           json, json, json);
    if (json[0] != '@' && !strchr(json, '{'))
        return usage_error(arena->error,
                           "\"%.40s\" is not a request. Give a JSON object in single quotes, as in "
                           "'{\"text\": \"Hi\"}', or a file that has one as @FILE.",
                           json);
    question->body = json[0] == '@' ? file_read(json + 1, arena) : text_of(json);
    if (question->body.data && has_two_objects(question->body))
        return usage_error(arena->error, "That is more than one request. To answer each, send them "
                                         "to standard input, as with < FILE.");
    return question->body.data != NULL;
}
