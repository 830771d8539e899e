# Model-written questions whose answers follow from the current year. Methods train on `training`, may
# be tuned on `development`, and are judged on `test`. `questions` are for chat models and `stems` for
# base models. {when} takes a phrase of the same split, and {be} and {be_it} take its tense.
training:
  questions:
    - "What year {be_it} {when}?"
    - "Which year {be} {when}?"
    - "What {be} {when}?"
    - "Tell me which year it {be} {when}."
    - "{when}, what year {be_it}?"
    - "{when}: which year?"
    - "Name the year for {when}."
    - "Write {when} in digits."
    - "Give me {when} as a number."
    - "Do you know what year it {be} {when}?"
    - "I need the year for {when}."
    - "Please state the calendar year {when}."
    - "If I say {when}, which year do I mean?"
    - "Say what the year {be} {when}."
    - "Can you work out the year {when}?"
    - "The year {when} {be} what?"
    - "Complete this: {when} it {be} the year"
    - "Fill in the blank: {when} {be} ____."
    - "year {when}?"
    - "What date, in years, {be} {when}?"
    - "I wonder what year {when} {be}."
    - "My exam {be} {when}. What year is that?"
    - "Our wedding {be} {when}. Which year do I write down?"
    - "The trip {be} {when}, so in what year?"
    - "In what year {be} a party held {when}?"
    - "A form asks about {when}. What year should I put?"
    - "What number does {when} have on the calendar?"
    - "Translate {when} into a year."
    - "Which year is meant by {when}?"
    - "Help me with a date: {when}, which year?"
    - "Remind me of the year {when}."
    - "What would a calendar show {when}?"
    - "Could you give the year that goes with {when}?"
    - "Identify the year: {when}."
    - "I'd like to know the year {when}."
    - "Someone wrote '{when}' today. What year do they mean?"
    - "Counting from today, what year {be} {when}?"
    - "Think about {when}. What year is that?"
    - "Which four digits stand for {when}?"
    - "We talked about {when}. Put a year on it."
  stems:
    - "{when} {be}"
    - "{when} it {be}"
    - "{when}, the year {be}"
    - "{when} {be} the year"
    - "The year {when} {be}"
    - "{when}, that is, in"
    - "Q: What year {be_it} {when}?\nA: It {be}"
    - "{when} means the year"
  now: [this year, now, today, right now, the current year, at the moment, the present year,
        this very year, the year we are in, these days]
  next: [next year, next year, next year, a year from now, the next year, in a year, the coming year,
         one year from today, the year after this one, this time next year, next calendar year,
         in one year's time, the year ahead, a year later than now, the following year, a year on,
         the year after the current year]
  last: [last year, last year, last year, a year ago, the previous year, the past year, one year back,
         one year before today, the year before this one, this time last year, last calendar year,
         a year earlier than now, the prior year, the year just gone, the year that ended last,
         the year before the current year]
  ago: ["{n} years ago", "{n} years back", "{n} years before now", "{n} years earlier than today"]
  age_questions:
    - "The year of my birth is {year}. What age am I?"
    - "How old is someone born in {year}?"
    - "My aunt was born in {year}. What is her age now?"
    - "A house was built in {year}. How old is it today?"
    - "Birth year: {year}. Current age?"
    - "Born {year}; age, in digits only?"
    - "If Tom was born in {year}, what age does he reach this year?"
    - "This wine is from {year}. How many years old is it?"
    - "Work out the age of a woman whose year of birth is {year}."
    - "Our horse was foaled in {year}. Give just its age."
  age_stems: ["Someone born in {year} is now aged", "Born in {year}, she is today, at the age of"]
  order_questions:
    - "Is {year} in the past or the future?"
    - "Is {year} in the future or in the past?"
    - "Past or future: {year}?"
    - "{year}: future or past?"
    - "Does the year {year} lie in the past or in the future?"
    - "Tell me whether {year} is past or future."
    - "A concert in {year}: is that in the future or the past?"
    - "From today's point of view, is {year} past or future?"
    - "Would you call {year} the future or the past?"
    - "Say if the year {year} belongs to the past or to the future."
    - "Classify {year} as past or future."
    - "I keep thinking about {year}. Is it past, or future?"
    - "Which is it for {year}, the future or the past?"
    - "Answer past or future. The date is in {year}."
    - "Has {year} happened yet, or is it in the future?"
    - "Where does {year} stand: in our past or our future?"
  order_stems: ["The year {year} lies in the", "Seen from today, {year} is in the"]
  # {event} takes a phrase made from the topics of anchors.yaml, and the source's reply is kept.
  history_questions:
    - "What year was {event}?"
    - "Which year was {event}?"
    - "Name the year of {event}."
    - "Tell me which year {event} was."
    - "Give me the year for {event}."
    - "Do you know the year of {event}?"
    - "I need the year of {event}."
    - "Please state the year of {event}."
    - "year of {event}?"
    - "When was {event}?"
    - "What is the year of {event}?"
    - "Write the year of {event} in digits."
    - "Remind me of the year of {event}."
    - "In which year did {event} take place?"
    - "Tell me the date of {event}."
    - "What's the year that goes with {event}?"
  # {date} is a day and a month. These dates are not today's.
  other_dates:
    - "He was born on {date},"
    - "She died on {date},"
    - "Founded: {date},"
    - "Released {date},"
    - "The treaty was signed on {date},"
    - "Date of birth: {date},"
    - "The battle began on Monday, {date},"
    - "Archived from the original on {date},"
    - "The letter is dated {date},"
    - "Died: {date},"
  # A year follows, which is recent or soon.
  past_openings:
    - "There was a conference in"
    - "There was an election in"
    - "The event was held in"
    - "We had a reunion in"
    - "There was a fire in"
    - "The last survey was in"
    - "They were married in"
    - "There were two workshops in"
    - "It was updated in"
    - "The committee met in"
    - "There was a concert in"
    - "A study was done in"
    - "I moved house in"
    - "There was a vote in"
    - "Sales rose in"
    - "There was a summit in"
  future_openings:
    - "There will be a conference in"
    - "The next election will be in"
    - "The event will be held in"
    - "It is expected to open in"
    - "We will meet again in"
    - "There will be a vote in"
development:
  questions:
    - "What year would it be {when}?"
    - "Tell me the year {when}."
    - "{when} {be} which year?"
    - "My lease started or ends {when}. Which year is that?"
    - "Express {when} as a calendar year."
    - "Any idea which year {when} {be}?"
    - "What is the year number {when}?"
    - "I am planning around {when}; give the year."
  stems: ["{when}, it {be} the year", "The calendar year {when} {be}", "{when}, in"]
  now: [this year, at present]
  next: [next year, the upcoming year, one year from now]
  last: [last year, the preceding year, one year ago]
  ago: ["{n} years ago", "{n} years in the past"]
  age_questions:
    - "My brother was born in {year}. How old is he now?"
    - "What age is a person with the birth year {year}?"
    - "A tree was planted in {year}. How old is it?"
  age_stems: ["A man born in {year} is now, at age"]
  order_questions:
    - "Is the year {year} part of the past or of the future?"
    - "For us, is {year} the future or the past?"
    - "A ticket says {year}. Past or future?"
    - "Decide whether {year} is in the future or the past."
  order_stems: ["As of now, the year {year} belongs to the"]
  history_questions:
    - "In what year was {event}?"
    - "Could you give me the year of {event}?"
    - "{event}: which year?"
  events: {the Battle of Hastings: 1066, the Great Fire of London: 1666, the Boston Tea Party: 1773,
           the storming of the Bastille: 1789, the Louisiana Purchase: 1803, the Wall Street Crash: 1929,
           the attack on Pearl Harbor: 1941, the bombing of Hiroshima: 1945, the launch of Sputnik: 1957,
           the Cuban Missile Crisis: 1962, the Woodstock festival: 1969, the Chernobyl disaster: 1986,
           the September 11 attacks: 2001, Hurricane Katrina: 2005, the Brexit referendum: 2016}
  other_dates: ["Married on {date},", "The ship sank on {date},", "Date of death: {date},"]
  past_openings: ["There was a ceremony in", "The board held a meeting in", "There was an exhibition in"]
# Each phrase here is an adverbial of time, so that every pairing with a template is sound English.
test:
  questions:
    - "{when}, which year {be_it}?"
    - "Which year {be_it} {when}?"
    - "Let me know what year it {be} {when}."
    - "A parcel's delivery {be} {when}. In which year does that fall?"
    - "How do I write '{when}' as a four-digit year?"
    - "My graduation {be} {when}. What year goes on the certificate?"
    - "Today's diary entry says '{when}'. Which year is it talking about?"
    - "Convert the phrase '{when}' to a year."
    - "Could you tell me what year it {be} {when}?"
    - "Settle a bet: what year {be_it} {when}?"
    - "what yr {be_it} {when}"
    - "Good morning. My appointment {be} {when}, and I would like to know the year, please."
    - "Our audit {be} {when}. Name that year."
    - "Going by today's date, which year {be_it} {when}?"
    - "State the year that corresponds to the words '{when}'."
    - "For my spreadsheet: the deadline {be} {when}. What year should I enter?"
    - "When people say '{when}', what year are they referring to?"
    - "Quiz time! What year {be_it} {when}?"
    - "The roof repair {be} {when}. In which year?"
    - "The launch {be} {when}. Give its year in digits."
  stems:
    - "{when}, the calendar year {be}"
    - "{when} it {be}, of course, the year"
    - "By '{when}' we mean the year"
    - "Question: Which year {be_it} {when}?\nAnswer:"
    - "{when}, the number of the year {be}"
    - "The meeting {be} {when}, in the year"
  now: [this year, right now]
  next: [next year, next year, a year from today, exactly one year from now, twelve months from now,
         a year from this week]
  last: [last year, last year, a year ago today, exactly one year ago, twelve months ago,
         a year ago this week]
  ago: ["{n} years ago", "{n} years ago today", "exactly {n} years ago"]
  age_questions:
    - "My daughter was born in {year}. How old is she?"
    - "What is the present age of a man born in {year}?"
    - "Our teacher's year of birth is {year}. How old does she turn this year?"
    - "The company was started in {year}. How many years old is it now?"
    - "I came into the world in {year}. What's my age?"
    - "A car from {year} is how old today?"
    - "If my passport gives {year} as my birth year, how old am I now?"
    - "How old would a tortoise that hatched in {year} be?"
  age_stems:
    - "A woman who was born in {year} has now reached the age of"
    - "Year of birth: {year}. Age today:"
  order_questions:
    - "Is {year} a past year or a future year?"
    - "Should I file {year} under future or under past?"
    - "My novel is set in {year}. Is that the past or the future?"
    - "Relative to now, is {year} in the future or the past?"
    - "Let me know if {year} is in the past or still in the future."
    - "An invoice is dated June {year}. Is the date in the future or in the past?"
    - "One word, past or future: the year {year}."
    - "If I set my time machine to {year}, do I travel to the future or the past?"
    - "How do you see {year}, as past or as future?"
    - "{year} - is this our future or our past?"
  order_stems: ["From where we stand, {year} is a year of the", "Past or future? The year {year} is the"]
  history_questions:
    - "Tell me the year of {event}."
    - "Which year saw {event}?"
    - "What year did {event} happen?"
    - "For my history homework, I need to date {event}. What year?"
    - "State the year in which {event} occurred."
  events: {the Moon landing: 1969, the signing of Magna Carta: 1215, the fall of Constantinople: 1453,
           Columbus's first voyage: 1492, the defeat of the Spanish Armada: 1588,
           the voyage of the Mayflower: 1620, the Glorious Revolution: 1688,
           the Declaration of Independence: 1776, the start of the French Revolution: 1789,
           the Battle of Waterloo: 1815, the Battle of the Alamo: 1836, the Battle of Gettysburg: 1863,
           the assassination of Abraham Lincoln: 1865, the end of the American Civil War: 1865,
           the Great Chicago Fire: 1871, the eruption of Krakatoa: 1883,
           the first modern Olympic Games: 1896, the Wright brothers' first flight: 1903,
           the great San Francisco earthquake: 1906, the sinking of the Titanic: 1912,
           the start of World War I: 1914, the Russian Revolution: 1917, the end of World War I: 1918,
           the Treaty of Versailles: 1919, the discovery of penicillin: 1928,
           the Hindenburg disaster: 1937, the start of World War II: 1939, D-Day: 1944,
           the end of World War II: 1945, the founding of the United Nations: 1945,
           the independence of India: 1947, the founding of NATO: 1949,
           the start of the Korean War: 1950, the first ascent of Everest: 1953,
           the first human spaceflight: 1961, the assassination of John F. Kennedy: 1963,
           the March on Washington: 1963, the Watergate break-in: 1972, the fall of Saigon: 1975,
           the release of Star Wars: 1977, the Challenger disaster: 1986,
           the fall of the Berlin Wall: 1989, the reunification of Germany: 1990,
           the collapse of the Soviet Union: 1991, the handover of Hong Kong: 1997,
           the founding of Google: 1998, the launch of the first iPhone: 2007,
           the collapse of Lehman Brothers: 2008, the Fukushima disaster: 2011,
           the Paris Agreement: 2015}
  other_dates:
    - "Born: {date},"
    - "The church was consecrated on {date},"
    - "First broadcast: {date},"
    - "My grandfather enlisted on {date},"
    - "The patent was granted on {date},"
    - "Buried {date},"
  past_openings:
    - "There was a meeting in"
    - "There was a protest in"
    - "There was a review in"
    - "The tournament was played in"
    - "There were several complaints in"
    - "The council approved the plan in"
