/* How to read a table of pairs, where the user has said. pairs.h finds out the rest. */
#pragma once

/* What the flags of the same names say. Zeroed, it leaves everything open. */
typedef struct {
    const char *columns;   /* "SOURCE,TARGET", by name or by number from 1; or NULL */
    const char *delimiter; /* for table_parse_delimiter, or NULL */
    unsigned header;       /* a Header */
    unsigned quotes;       /* a Quotes */
} PairsFormat;
