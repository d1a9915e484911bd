# What `--examples` gives to `data_router`: queries that an analyst might have kept. They are model-written.
# None is a question of the evaluation, or one with other values.
nycflights13:
  - question: Average departure delay at each New York airport, by name
    sql: >-
      SELECT o.name, avg(f.dep_delay) AS average_delay FROM flights f JOIN airports o ON o.faa = f.origin
      GROUP BY o.name
  - question: Share of each airline's flights that arrive over 15 minutes late
    sql: >-
      SELECT a.name, avg(CASE WHEN f.arr_delay > 15 THEN 1 ELSE 0 END) AS late_share FROM flights f JOIN
      airlines a ON a.carrier = f.carrier WHERE f.arr_delay IS NOT NULL GROUP BY a.name
  - question: Seats offered per month
    sql: >-
      SELECT f.month, sum(p.seats) AS seats FROM flights f JOIN planes p ON p.tailnum = f.tailnum GROUP BY
      f.month ORDER BY f.month
  - question: How late do flights leave when visibility is under a mile?
    sql: >-
      SELECT avg(f.dep_delay) AS average_delay FROM flights f JOIN weather w ON w.origin = f.origin AND
      w.month = f.month AND w.day = f.day AND w.hour = f.hour WHERE w.visib < 1
  - question: Nombre de vols par fuseau horaire de destination
    sql: >-
      SELECT d.tzone, count(*) AS flights FROM flights f JOIN airports d ON d.faa = f.dest GROUP BY d.tzone
  - question: Year of the oldest plane in each airline's fleet
    sql: >-
      SELECT a.name, min(p.year) AS built FROM flights f JOIN airlines a ON a.carrier = f.carrier JOIN planes
      p ON p.tailnum = f.tailnum GROUP BY a.name
  - question: Which destination codes are missing from the airports table?
    sql: >-
      SELECT DISTINCT dest FROM flights WHERE dest NOT IN (SELECT faa FROM airports)
  - question: The five longest routes, with airport names
    sql: >-
      SELECT o.name AS origin, d.name AS destination, max(f.distance) AS miles FROM flights f JOIN airports o
      ON o.faa = f.origin JOIN airports d ON d.faa = f.dest GROUP BY o.name, d.name ORDER BY miles DESC LIMIT
      5
lahman:
  - question: World Series winners since 2010, with their wins
    sql: >-
      SELECT yearID, name, W FROM Teams WHERE WSWin = 'Y' AND yearID >= 2010 ORDER BY yearID
  - question: Average salary at the Seattle Mariners, year by year
    sql: >-
      SELECT s.yearID, avg(s.salary) AS average_salary FROM Salaries s JOIN Teams t ON t.teamID = s.teamID AND
      t.yearID = s.yearID WHERE t.name = 'Seattle Mariners' GROUP BY s.yearID ORDER BY s.yearID
  - question: Which awards did Willie Mays win, and how often?
    sql: >-
      SELECT a.awardID, count(*) AS times FROM People p JOIN AwardsPlayers a ON a.playerID = p.playerID WHERE
      p.nameFirst = 'Willie' AND p.nameLast = 'Mays' GROUP BY a.awardID
  - question: Top five career earnings
    sql: >-
      SELECT p.nameFirst, p.nameLast, sum(s.salary) AS earned FROM People p JOIN Salaries s ON s.playerID =
      p.playerID GROUP BY p.playerID, p.nameFirst, p.nameLast ORDER BY earned DESC LIMIT 5
  - question: Dans quelles équipes Rickey Henderson a-t-il joué ?
    sql: >-
      SELECT DISTINCT t.name FROM People p JOIN Batting b ON b.playerID = p.playerID JOIN Teams t ON t.teamID
      = b.teamID AND t.yearID = b.yearID WHERE p.nameFirst = 'Rickey' AND p.nameLast = 'Henderson'
  - question: Schools that have had over 90 players
    sql: >-
      SELECT s.name_full, count(DISTINCT c.playerID) AS players FROM Schools s JOIN CollegePlaying c ON
      c.schoolID = s.schoolID GROUP BY s.schoolID, s.name_full HAVING count(DISTINCT c.playerID) > 90
  - question: Average weight of the players who batted in 2018
    sql: >-
      SELECT avg(weight) AS average_weight FROM People WHERE playerID IN (SELECT playerID FROM Batting WHERE
      yearID = 2018)
  - question: Who was on a payroll in 2016 for over 10 million but played no game that year?
    sql: >-
      SELECT p.nameFirst, p.nameLast FROM People p JOIN Salaries s ON s.playerID = p.playerID WHERE s.yearID =
      2016 AND s.salary > 10000000 AND p.playerID NOT IN (SELECT playerID FROM Batting WHERE yearID = 2016)
