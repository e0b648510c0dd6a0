#include "model/traffic.h"

#define HANDLER "--during func:HANDLER, or --during loop for an event loop"

const struct unpaired_info unpaired_info[UNPAIRED_COUNT] = {
	[UNPAIRED_HTTP2] = {"http2", "HTTP/2 interleaves its requests, so they are not timed: "
				     "use " HANDLER},
	[UNPAIRED_UPGRADE] = {"upgrade", "what follows an HTTP upgrade, such as to WebSocket, is "
					 "not timed: use " HANDLER},
	[UNPAIRED_EVENT_STREAM] = {"event_stream", "an event stream is a reply without an end, so "
						   "it is not timed: use " HANDLER},
	[UNPAIRED_SUBSCRIPTION] = {"subscription", "what follows a subscription is not timed: "
						   "use " HANDLER},
	[UNPAIRED_REPLICATION] = {"replication", "a replication stream is not timed: use " HANDLER},
	[UNPAIRED_NO_REPLIES] = {"no_replies", "a stream with no replies has no requests to time: "
					       "use " HANDLER},
	[UNPAIRED_NOT_ALTERNATING] =
		{"not_alternating", "TLS or an unknown protocol whose requests and replies do not "
				    "alternate is not timed: use " HANDLER},
};
