-- Inserts, indexes, joins, groups, sorts and matches text.
PRAGMA temp_store = MEMORY;

CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, region INTEGER);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, amount REAL, note TEXT);

WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
INSERT INTO customers SELECT i, printf('customer %x', i * 7919), i % 17 FROM n;

WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 40000)
INSERT INTO orders
SELECT i, i * 48271 % 2000 + 1, i * 16807 % 10007 / 100.0, hex(i * 2654435761 % 4294967296) FROM n;

CREATE INDEX orders_by_customer ON orders (customer, amount);
CREATE INDEX orders_by_note ON orders (note);
UPDATE orders SET amount = amount * 1.2 WHERE note LIKE '%3137%';

SELECT region, count(*), round(sum(amount), 2), max(note)
FROM orders JOIN customers ON customers.id = customer GROUP BY region;

SELECT name, total, rank() OVER (ORDER BY total DESC)
FROM (SELECT customer, sum(amount) AS total FROM orders GROUP BY customer)
JOIN customers ON id = customer ORDER BY total DESC, name LIMIT 50;

SELECT count(DISTINCT lower(substr(note, 5, 8))) FROM orders;
