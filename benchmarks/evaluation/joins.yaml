# Questions that need a join or a nested query, in the form of questions.yaml. They and their SQL are model-written.
# They were written in pairs of one shape, and assigned alternately to the two parts.
# Tune on `joins_development` only, and do not read `joins_held_out` while tuning.
joins_development:
  nycflights13:
    - ask: how many flights did JetBlue Airways have in july
      sql: >-
        SELECT count(*) FROM flights f JOIN airlines a ON a.carrier = f.carrier WHERE a.name = 'JetBlue
        Airways' AND f.month = 7
    - ask: Quel est le retard moyen à l'arrivée des vols vers Denver Intl ?
      sql: >-
        SELECT avg(f.arr_delay) FROM flights f JOIN airports d ON d.faa = f.dest WHERE d.name = 'Denver Intl'
    - ask: Number of flights out of LGA per airline, with the airline's name
      sql: >-
        SELECT a.name, count(*) FROM flights f JOIN airlines a ON a.carrier = f.carrier WHERE f.origin = 'LGA'
        GROUP BY 1
    - ask: which plane manufacturers have over 20000 flights?
      sql: >-
        SELECT p.manufacturer FROM flights f JOIN planes p ON p.tailnum = f.tailnum GROUP BY 1 HAVING count(*)
        > 20000
    - ask: What's the name of the airport with the most flights from EWR?
      sql: >-
        SELECT d.name FROM flights f JOIN airports d ON d.faa = f.dest WHERE f.origin = 'EWR' GROUP BY 1 ORDER
        BY count(*) DESC LIMIT 1
    - ask: Donne le nom de la compagnie du vol qui a eu le plus gros retard au départ
      sql: >-
        SELECT a.name FROM flights f JOIN airlines a ON a.carrier = f.carrier ORDER BY f.dep_delay DESC LIMIT
        1
    - ask: How many planes have more seats than the average plane?
      sql: >-
        SELECT count(*) FROM planes WHERE seats > (SELECT avg(seats) FROM planes)
    - ask: names of airlines that never flew out of jfk
      sql: >-
        SELECT name FROM airlines WHERE carrier NOT IN (SELECT carrier FROM flights WHERE origin = 'JFK')
    - ask: Which airlines fly to Seattle Tacoma Intl? Names please
      sql: >-
        SELECT DISTINCT a.name FROM flights f JOIN airlines a ON a.carrier = f.carrier JOIN airports d ON
        d.faa = f.dest WHERE d.name = 'Seattle Tacoma Intl'
    - ask: How many different destinations does Delta serve?
      sql: >-
        SELECT count(DISTINCT f.dest) FROM flights f JOIN airlines a ON a.carrier = f.carrier WHERE a.name =
        'Delta Air Lines Inc.'
  lahman:
    - ask: what was derek jeter's salary in 2010
      sql: >-
        SELECT s.salary FROM People p JOIN Salaries s ON s.playerID = p.playerID WHERE p.nameFirst = 'Derek'
        AND p.nameLast = 'Jeter' AND s.yearID = 2010
    - ask: Nom de famille des joueurs qui ont gagné le Cy Young Award en 2015
      sql: >-
        SELECT p.nameLast FROM People p JOIN AwardsPlayers a ON a.playerID = p.playerID WHERE a.awardID = 'Cy
        Young Award' AND a.yearID = 2015
    - ask: Total salaries paid in 2015 by country of birth
      sql: >-
        SELECT p.birthCountry, sum(s.salary) FROM People p JOIN Salaries s ON s.playerID = p.playerID WHERE
        s.yearID = 2015 GROUP BY 1
    - ask: last names of players with more than 600 career home runs
      sql: >-
        SELECT p.nameLast FROM People p JOIN Batting b ON b.playerID = p.playerID GROUP BY p.playerID,
        p.nameLast HAVING sum(b.HR) > 600
    - ask: Where was the best paid player of 2004 born? Just the country
      sql: >-
        SELECT p.birthCountry FROM People p JOIN Salaries s ON s.playerID = p.playerID WHERE s.yearID = 2004
        ORDER BY s.salary DESC LIMIT 1
    - ask: Name of the team with the biggest payroll in 2015?
      sql: >-
        SELECT t.name FROM Teams t JOIN Salaries s ON s.teamID = t.teamID AND s.yearID = t.yearID WHERE
        t.yearID = 2015 GROUP BY 1 ORDER BY sum(s.salary) DESC LIMIT 1
    - ask: names of the teams that won more games than the Boston Red Sox in 2016
      sql: >-
        SELECT name FROM Teams WHERE yearID = 2016 AND W > (SELECT W FROM Teams WHERE yearID = 2016 AND name =
        'Boston Red Sox')
    - ask: Combien de joueurs nés à Cuba n'ont jamais reçu de récompense ?
      sql: >-
        SELECT count(*) FROM People WHERE birthCountry = 'Cuba' AND playerID NOT IN (SELECT playerID FROM
        AwardsPlayers)
    - ask: Which college did Randy Johnson, born 1963, play for? Full name of the school
      sql: >-
        SELECT DISTINCT s.name_full FROM Schools s JOIN CollegePlaying c ON c.schoolID = s.schoolID JOIN
        People p ON p.playerID = c.playerID WHERE p.nameFirst = 'Randy' AND p.nameLast = 'Johnson' AND
        p.birthYear = 1963
    - ask: How many different players went to a school in Texas?
      sql: >-
        SELECT count(DISTINCT c.playerID) FROM Schools s JOIN CollegePlaying c ON c.schoolID = s.schoolID
        WHERE s.state = 'TX'
joins_held_out:
  nycflights13:
    - ask: how many flights were on planes with more than 300 seats
      sql: >-
        SELECT count(*) FROM flights f JOIN planes p ON p.tailnum = f.tailnum WHERE p.seats > 300
    - ask: Quel est le retard moyen au départ chez Virgin America ?
      sql: >-
        SELECT avg(f.dep_delay) FROM flights f JOIN airlines a ON a.carrier = f.carrier WHERE a.name = 'Virgin
        America'
    - ask: Total distance flown in December by each airline, with its name
      sql: >-
        SELECT a.name, sum(f.distance) FROM flights f JOIN airlines a ON a.carrier = f.carrier WHERE f.month =
        12 GROUP BY 1
    - ask: names of the airports that got more than 15000 incoming flights
      sql: >-
        SELECT d.name FROM flights f JOIN airports d ON d.faa = f.dest GROUP BY 1 HAVING count(*) > 15000
    - ask: What's the name of the airline with the worst average arrival delay?
      sql: >-
        SELECT a.name FROM flights f JOIN airlines a ON a.carrier = f.carrier GROUP BY 1 ORDER BY
        avg(f.arr_delay) DESC LIMIT 1
    - ask: Quel modèle d'avion a fait le plus de vols au départ de JFK ?
      sql: >-
        SELECT p.model FROM flights f JOIN planes p ON p.tailnum = f.tailnum WHERE f.origin = 'JFK' GROUP BY 1
        ORDER BY count(*) DESC LIMIT 1
    - ask: How many airports are at a higher altitude than Salt Lake City Intl?
      sql: >-
        SELECT count(*) FROM airports WHERE alt > (SELECT alt FROM airports WHERE name = 'Salt Lake City
        Intl')
    - ask: how many airports never had a flight going to them
      sql: >-
        SELECT count(*) FROM airports WHERE faa NOT IN (SELECT dest FROM flights)
    - ask: Which airlines use Embraer planes? I need the names
      sql: >-
        SELECT DISTINCT a.name FROM flights f JOIN airlines a ON a.carrier = f.carrier JOIN planes p ON
        p.tailnum = f.tailnum WHERE p.manufacturer = 'EMBRAER'
    - ask: How many different planes flew to Miami Intl?
      sql: >-
        SELECT count(DISTINCT f.tailnum) FROM flights f JOIN airports d ON d.faa = f.dest WHERE d.name =
        'Miami Intl'
  lahman:
    - ask: how many home runs did barry bonds hit in 2001
      sql: >-
        SELECT b.HR FROM People p JOIN Batting b ON b.playerID = p.playerID WHERE p.nameFirst = 'Barry' AND
        p.nameLast = 'Bonds' AND b.yearID = 2001
    - ask: Nom de famille des joueurs qui avaient un salaire de plus de 30 millions en 2016
      sql: >-
        SELECT p.nameLast FROM People p JOIN Salaries s ON s.playerID = p.playerID WHERE s.yearID = 2016 AND
        s.salary > 30000000
    - ask: For each birth country, how many Silver Slugger awards were won?
      sql: >-
        SELECT p.birthCountry, count(*) FROM People p JOIN AwardsPlayers a ON a.playerID = p.playerID WHERE
        a.awardID = 'Silver Slugger' GROUP BY 1
    - ask: last names of everyone with at least 13 gold gloves
      sql: >-
        SELECT p.nameLast FROM People p JOIN AwardsPlayers a ON a.playerID = p.playerID WHERE a.awardID =
        'Gold Glove' GROUP BY p.playerID, p.nameLast HAVING count(*) >= 13
    - ask: What year was the player with the most career hits born?
      sql: >-
        SELECT p.birthYear FROM People p JOIN Batting b ON b.playerID = p.playerID GROUP BY p.playerID,
        p.birthYear ORDER BY sum(b.H) DESC LIMIT 1
    - ask: Name of the team whose players hit the most home runs in 2019?
      sql: >-
        SELECT t.name FROM Teams t JOIN Batting b ON b.teamID = t.teamID AND b.yearID = t.yearID WHERE
        t.yearID = 2019 GROUP BY 1 ORDER BY sum(b.HR) DESC LIMIT 1
    - ask: names of the teams with attendance above that year's average in 2010
      sql: >-
        SELECT name FROM Teams WHERE yearID = 2010 AND attendance > (SELECT avg(attendance) FROM Teams WHERE
        yearID = 2010)
    - ask: Combien de joueurs nés en 1980 n'ont jamais joué à l'université ?
      sql: >-
        SELECT count(*) FROM People WHERE birthYear = 1980 AND playerID NOT IN (SELECT playerID FROM
        CollegePlaying)
    - ask: In which city is the college that Mike Mussina played for?
      sql: >-
        SELECT DISTINCT s.city FROM Schools s JOIN CollegePlaying c ON c.schoolID = s.schoolID JOIN People p
        ON p.playerID = c.playerID WHERE p.nameFirst = 'Mike' AND p.nameLast = 'Mussina'
    - ask: How many different players born in Venezuela have won an award?
      sql: >-
        SELECT count(DISTINCT p.playerID) FROM People p JOIN AwardsPlayers a ON a.playerID = p.playerID WHERE
        p.birthCountry = 'Venezuela'
