# `sql` selects only what an answer must hold. `ordered`: the order of the rows is part of the answer.
# The prompt was developed on `development`. `held_out` was written at the same time, and kept out of that.
development:
  office:
    - ask: What was the life expectancy in Japan in 2007?
      sql: SELECT lifeExp FROM gapminder WHERE country = 'Japan' AND year = 2007
    - ask: Donne-moi la population du Sénégal depuis 1990 sous forme de graphique
      sql: SELECT year, pop FROM gapminder WHERE country = 'Senegal' AND year >= 1990
      chart: true
    - ask: Which five countries had the highest GDP per capita in 1977?
      sql: SELECT country FROM gapminder WHERE year = 1977 ORDER BY gdpPercap DESC LIMIT 5
      ordered: true
    - ask: Plot the average life expectancy by continent in 2002
      sql: SELECT continent, avg(lifeExp) FROM gapminder WHERE year = 2002 GROUP BY 1
      chart: true
    - ask: Combien de pays y a-t-il en Afrique ?
      sql: SELECT count(DISTINCT country) FROM gapminder WHERE continent = 'Africa'
    - ask: Compare the population of FRANCE and italy in 1962
      sql: SELECT country, pop FROM gapminder WHERE country IN ('France', 'Italy') AND year = 1962
    - ask: Quelle était l'espérance de vie en Côte d'Ivoire en 1987 ?
      sql: SELECT lifeExp FROM gapminder WHERE country = 'Cote d''Ivoire' AND year = 1987
    - ask: Quel pays d'Europe avait la plus petite population en 2007 ?
      sql: SELECT country FROM gapminder WHERE continent = 'Europe' AND year = 2007 ORDER BY pop LIMIT 1
    - ask: Show the GDP per head of Brazil between 1970 and 1990 as a line chart
      sql: SELECT year, gdpPercap FROM gapminder WHERE country = 'Brazil' AND year BETWEEN 1970 AND 1990
      chart: true
    - ask: Quelle était la population de l'Allemagne en 1997 ?
      sql: SELECT pop FROM gapminder WHERE country = 'Germany' AND year = 1997
    - ask: Quel est le salaire moyen par service ?
      sql: SELECT Service, avg("Salaire annuel") FROM personnel GROUP BY 1
    - ask: Combien de salariés travaillent à besancon ?
      sql: SELECT count(*) FROM personnel WHERE Ville = 'Besançon'
    - ask: What is the highest salary in the Ventes department?
      sql: SELECT max("Salaire annuel") FROM personnel WHERE Service = 'Ventes'
    - ask: Combien de personnes ont été embauchées après 2020 ?
      sql: SELECT count(*) FROM personnel WHERE "Année d'embauche" > 2020
    - ask: Trace un histogramme du nombre de salariés par ville
      sql: SELECT Ville, count(*) FROM personnel GROUP BY 1
      chart: true
  shop:
    - ask: How many orders were cancelled?
      sql: SELECT count(*) FROM orders WHERE status = 'cancelled'
    - ask: Total amount of orders by city, as a bar chart
      sql: SELECT city, sum(amount) FROM orders GROUP BY 1
      chart: true
    - ask: Quel est le montant total des commandes à Montreal ?
      sql: SELECT sum(amount) FROM orders WHERE city = 'Montréal'
    - ask: Who are the top 3 customers by total amount?
      sql: SELECT customer FROM orders GROUP BY 1 ORDER BY sum(amount) DESC LIMIT 3
      ordered: true
    - ask: How many orders were placed in 2024?
      sql: SELECT count(*) FROM orders WHERE year(order_date) = 2024
    - ask: Quel est le produit le plus cher ?
      sql: SELECT product FROM products ORDER BY unit_price DESC LIMIT 1
    - ask: List the products that cost less than 50
      sql: SELECT product FROM products WHERE unit_price < 50
    - ask: What is the total quantity sold for each product category?
      sql: SELECT category, sum(quantity) FROM orders JOIN products USING (product_id) GROUP BY 1
    - ask: Combien de clients différents ont commandé à sao paulo ?
      sql: SELECT count(DISTINCT customer) FROM orders WHERE city = 'São Paulo'
held_out:
  office:
    - ask: Fais une courbe du PIB par habitant du Mali depuis 1980
      sql: SELECT year, gdpPercap FROM gapminder WHERE country = 'Mali' AND year >= 1980
      chart: true
    - ask: What was the total population of Asia in 1952?
      sql: SELECT sum(pop) FROM gapminder WHERE continent = 'Asia' AND year = 1952
    - ask: Which countries had a life expectancy above 81 in 2007?
      sql: SELECT country FROM gapminder WHERE year = 2007 AND lifeExp > 81
    - ask: Quels sont les trois pays les plus peuplés en 1982 ?
      sql: SELECT country FROM gapminder WHERE year = 1982 ORDER BY pop DESC LIMIT 3
      ordered: true
    - ask: Quel est le salaire le plus bas en ingenierie ?
      sql: SELECT min("Salaire annuel") FROM personnel WHERE Service = 'Ingénierie'
  shop:
    - ask: What is the average amount of pending orders in Zurich?
      sql: SELECT avg(amount) FROM orders WHERE status = 'pending' AND city = 'Zürich'
    - ask: Nombre de commandes par statut, en camembert
      sql: SELECT status, count(*) FROM orders GROUP BY 1
      chart: true
    - ask: How many kettles were ordered in total?
      sql: SELECT sum(quantity) FROM orders JOIN products USING (product_id) WHERE product = 'Kettle'
  misc:
    - ask: Draw the average delay of each airline
      sql: SELECT Airline, avg("Delay (min)") FROM flights GROUP BY 1
      chart: true
    - ask: How many flights went to krakow?
      sql: SELECT count(*) FROM flights WHERE Destination = 'Kraków'
    - ask: Which flight had the longest delay?
      sql: SELECT Flight FROM flights ORDER BY "Delay (min)" DESC LIMIT 1
    - ask: Combien de passagers Air Sahel a-t-elle transportés au total ?
      sql: SELECT sum(Passengers) FROM flights WHERE Airline = 'Air Sahel'
    - ask: Combien de tonnes de ble la Bretagne a-t-elle récoltées en 2019 ?
      sql: SELECT tonnes FROM recoltes WHERE region = 'Bretagne' AND culture = 'blé' AND annee = 2019
    - ask: Montre l'évolution de la récolte d'orge en Occitanie de 2018 à 2022 dans un graphique
      sql: >-
        SELECT annee, tonnes FROM recoltes
        WHERE region = 'Occitanie' AND culture = 'orge' AND annee BETWEEN 2018 AND 2022
      chart: true
    - ask: What was the total harvest of each region in 2023?
      sql: SELECT region, sum(tonnes) FROM recoltes WHERE annee = 2023 GROUP BY 1
    - ask: Quelle culture a le plus gros tonnage total ?
      sql: SELECT culture FROM recoltes GROUP BY 1 ORDER BY sum(tonnes) DESC LIMIT 1
