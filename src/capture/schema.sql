-- The schema of a capture. docs/capture.md describes it; released captures must open for ever.
-- peek.c finds settings and progress by their places here.
CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE machine (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE progress (
  duration_ns INTEGER,   -- of the recording, up to the last commit
  complete INTEGER,
  window_sum_ns INTEGER, -- these two cover the histogram's windows
  window_max_ns INTEGER
);
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID;
CREATE TABLE histogram (low_ns INTEGER PRIMARY KEY, high_ns INTEGER, windows INTEGER);
CREATE TABLE labels (
  id INTEGER PRIMARY KEY,
  label TEXT,     -- SQL by its shape; NULL for all the labels that have no row
  seen INTEGER,   -- windows, kept or not
  sum_ns INTEGER, -- these two cover those in label_histogram: all but the abandoned
  max_ns INTEGER
);
CREATE TABLE label_histogram (
  label INTEGER REFERENCES labels, low_ns INTEGER, windows INTEGER, PRIMARY KEY (label, low_ns)
) WITHOUT ROWID;
CREATE TABLE label_slices ( -- like slices, which schema.c adds with a column for each counter
  id INTEGER PRIMARY KEY,
  start_ns INTEGER,
  end_ns INTEGER,
  sum_ns INTEGER,
  max_ns INTEGER,
  buckets BLOB,
  label INTEGER REFERENCES label_names, -- NULL for all that have no row in this slice
  seen INTEGER
);
CREATE TABLE label_names (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE triggers (
  id INTEGER PRIMARY KEY, probe TEXT, opens INTEGER, hits INTEGER, matches INTEGER
);
CREATE TABLE notices (id INTEGER PRIMARY KEY, text TEXT);
CREATE TABLE events (
  id INTEGER PRIMARY KEY, name TEXT, unit TEXT, type INTEGER, config INTEGER,
  period INTEGER, frequency INTEGER
);
CREATE TABLE threads (id INTEGER PRIMARY KEY, pid INTEGER, tid INTEGER, comm TEXT);
CREATE TABLE windows (
  id INTEGER PRIMARY KEY,
  thread INTEGER REFERENCES threads,
  cpu INTEGER,
  scope TEXT,
  ended_by TEXT,
  baseline INTEGER,
  lost_samples INTEGER,
  start_ns INTEGER,      -- like every time here, since the setting "started"
  duration_ns INTEGER,
  after_ns INTEGER,
  running_ns INTEGER,    -- these four are NULL unless the scope is 'thread'
  runnable_ns INTEGER,
  blocked_ns INTEGER,
  unsampled_ns INTEGER,
  label TEXT,
  gave_up INTEGER,       -- these three are NULL unless it is a request
  status INTEGER,
  client_ns INTEGER,
  cgroup INTEGER REFERENCES resources
);
CREATE TABLE listeners (address TEXT PRIMARY KEY, inferred INTEGER) WITHOUT ROWID;
CREATE TABLE unpaired (kind TEXT PRIMARY KEY, connections INTEGER, advice TEXT) WITHOUT ROWID;
CREATE TABLE counts (
  window INTEGER REFERENCES windows, event TEXT, value INTEGER, PRIMARY KEY (window, event)
) WITHOUT ROWID;
CREATE TABLE samples (
  id INTEGER PRIMARY KEY,
  window INTEGER REFERENCES windows,
  time_ns INTEGER,
  thread INTEGER REFERENCES threads,
  cpu INTEGER,
  event INTEGER REFERENCES events,
  weight INTEGER,
  stack INTEGER REFERENCES stacks,
  data_address INTEGER,
  data_mapping INTEGER REFERENCES data_mappings,
  resource INTEGER REFERENCES resources -- the cgroup whose memory limit it was reclaiming for
);
CREATE TABLE waits (
  id INTEGER PRIMARY KEY,
  window INTEGER REFERENCES windows,
  start_ns INTEGER,
  blocked_ns INTEGER,
  runnable_ns INTEGER,
  count INTEGER,         -- above 1, the row sums that many brief waits
  stack INTEGER REFERENCES stacks,
  waker INTEGER REFERENCES threads,
  waker_stack INTEGER REFERENCES stacks,
  holder INTEGER REFERENCES threads,
  throttled_ns INTEGER,  -- a part of runnable_ns, for which the holder does not answer
  quota INTEGER REFERENCES quotas
);
CREATE TABLE before_windows (
  window INTEGER PRIMARY KEY REFERENCES windows,
  sampled_ns INTEGER,    -- of the setting "before_ns" before it opened
  lost INTEGER
);
CREATE TABLE before_samples ( -- they belong to each window that opened within "before_ns" after
  time_ns INTEGER,
  cpu INTEGER,
  thread INTEGER REFERENCES threads,
  weight INTEGER,
  stack INTEGER REFERENCES stacks,
  PRIMARY KEY (time_ns, cpu)
) WITHOUT ROWID;
CREATE TABLE quotas (id INTEGER PRIMARY KEY, cgroup TEXT, quota_ns INTEGER, period_ns INTEGER);
CREATE TABLE parts (     -- of a window's critical path; they add up to its duration
  id INTEGER PRIMARY KEY,
  window INTEGER REFERENCES windows,
  start_ns INTEGER,
  duration_ns INTEGER,
  state TEXT,
  link INTEGER REFERENCES links
);
CREATE TABLE links (
  id INTEGER PRIMARY KEY,
  thread INTEGER REFERENCES threads,
  reason TEXT,
  resource INTEGER REFERENCES resources,
  stack INTEGER REFERENCES stacks,
  cgroup INTEGER REFERENCES resources,
  quota INTEGER REFERENCES quotas,
  next INTEGER REFERENCES links -- whom the thread waited for: a lower id, or NULL at the root
);
CREATE TABLE resources (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE stacks (
  id INTEGER PRIMARY KEY,
  locations TEXT,        -- a JSON array of ids, innermost first
  cut INTEGER,
  cut_by TEXT
);
CREATE TABLE locations (
  id INTEGER PRIMARY KEY, mapping INTEGER REFERENCES mappings, address INTEGER
);
CREATE TABLE frames (
  location INTEGER REFERENCES locations,
  depth INTEGER,         -- 0 is the innermost; all but the last were inlined
  symbol INTEGER REFERENCES symbols,
  source INTEGER REFERENCES sources,
  line INTEGER,
  role TEXT,
  PRIMARY KEY (location, depth)
) WITHOUT ROWID;
CREATE TABLE symbols (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE sources (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE mappings (id INTEGER PRIMARY KEY, kind TEXT, path TEXT, build_id TEXT, base INTEGER);
CREATE TABLE data_mappings (id INTEGER PRIMARY KEY, name TEXT);

CREATE VIEW kept AS
  SELECT w.id, pid, tid, comm, label, start_ns,
         CASE WHEN ended_by != 'abandoned' THEN duration_ns END AS duration_ns, ended_by,
         running_ns, runnable_ns, blocked_ns, unsampled_ns, lost_samples, r.name AS cgroup
  FROM windows w JOIN threads t ON t.id = w.thread LEFT JOIN resources r ON r.id = w.cgroup
  WHERE NOT baseline;
CREATE VIEW stack_frames AS
  SELECT s.id AS stack, e.key AS depth, f.depth AS inline_depth, y.name AS function,
         o.name AS source, f.line, m.path AS mapping, m.kind, l.address, f.role
  FROM stacks s, json_each(s.locations) e
  JOIN locations l ON l.id = e.value JOIN frames f ON f.location = l.id
  JOIN symbols y ON y.id = f.symbol JOIN mappings m ON m.id = l.mapping
  LEFT JOIN sources o ON o.id = f.source;
