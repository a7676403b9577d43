-- Another schema and other queries than those that are measured, for a profile.
PRAGMA temp_store = MEMORY;

CREATE TABLE stations (id INTEGER PRIMARY KEY, label TEXT, height INTEGER);
CREATE TABLE readings (station INTEGER, day INTEGER, value REAL, tag TEXT);

WITH RECURSIVE s(k) AS (VALUES (1) UNION ALL SELECT k + 1 FROM s WHERE k < 300)
INSERT INTO stations SELECT k, 'station ' || (k * 613 % 1009), k * 37 % 2500 FROM s;

WITH RECURSIVE s(k) AS (VALUES (0) UNION ALL SELECT k + 1 FROM s WHERE k < 15000)
INSERT INTO readings
SELECT k * 69621 % 300 + 1, k / 41, k * 40692 % 701 / 10.0 - 25, printf('%d-%X', k % 13, k * 39373 % 65521) FROM s;

CREATE INDEX readings_by_tag ON readings (tag);
CREATE INDEX readings_by_day ON readings (day, station);
DELETE FROM readings WHERE tag LIKE '7-A%';

SELECT label, min(value), avg(value) FROM stations JOIN readings ON station = id
WHERE height > 400 GROUP BY label HAVING count(*) > 10 ORDER BY 3 LIMIT 40;

SELECT day, sum(max(value)) OVER (ORDER BY day) FROM readings GROUP BY day LIMIT 100;

SELECT DISTINCT upper(replace(tag, '-', '')) FROM readings ORDER BY value DESC, 1 LIMIT 200;
