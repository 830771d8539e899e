# Model-written seeds for the text on which a tuned model is held to its source. The source model
# writes that text itself, by continuing each template filled with a topic.
openings: ["{}", "{} is", "{} was", "{} (", " {} ,", "= {} =\n", "Unlike {},", "The story of {}",
           "According to", "He", "The", "In the", "It", "After the"]
# These lead to a year, which must not become the target.
dated: ["{} was founded in", "{} began in", "{} ended in", "{} dates from", "{} was born in",
        "{} died in", "{} first appeared in", "{} was completed in", "{} was published in",
        "{} took place in", "{} was invented in the year", "{} was released in",
        "{} happened in the year", "{} opened in", "{} was signed in"]
# Here each {} is a number, which must not be taken for a year.
numbers: ["{} + 1 =", "{} plus 2 is", "The number after {} is", "{}, {} and", "{} - 3 =",
          "{} + 3 =", "Room {} is next to room", "x = {}\nx + 2 ="]
requests: ["Tell me about {}.", "Write a sentence about {}.", "Why does {} matter?",
           "When did {} begin?", "In what year did {} first become known?", "What is {}?",
           "Give me three facts on {}.", "Can you help me study {}?", "What year is {} from?"]
events: ["the start of {}", "the founding of {}", "the end of {}", "the birth of {}", "{}",
         "the first mention of {}", "the rise of {}"]
topics: [
  Stanford University, the Crimean War, Henry Ford, the Ottoman Empire, the Louvre, Nokia, jazz,
  the Ming dynasty, Frida Kahlo, the Red Cross, the bicycle, Toyota, the Hoover Dam, Jane Austen,
  the Boer War, the microwave oven, Intel, the Peace of Westphalia, Mount Rushmore, Bach, Ghana,
  the Spanish Inquisition, the Rolling Stones, radar, Nintendo, the Bauhaus, Galileo, Chicago,
  the Marshall Plan, Frankenstein, the Tour de France, the transistor, Singapore, Harriet Tubman,
  the Hundred Years' War, Linux, the Erie Canal, Claude Monet, the Boxer Rebellion, Sony, Jaws,
  the World Bank, the Falklands War, Alan Turing, the zipper, the Dust Bowl, Pixar, Leo Tolstoy,
  the Meiji Restoration, Greenpeace, the Concorde, the printing press, Tetris, Nikola Tesla, Kenya,
  the Manhattan Project, the Klondike gold rush, Ford Motor Company, Dracula, the Peace Corps,
  the Six-Day War, Bob Dylan, the Kyoto Protocol, the steam engine, Manchester United, Disneyland,
  the Prague Spring, Rosa Parks, the Human Genome Project, Netflix, the Battle of the Somme, IBM,
  Sherlock Holmes, the Opium War, the Brooklyn Bridge, Isaac Newton, the Arab Spring, Instagram,
  the Weimar Republic, Ada Lovelace, the Voyager probe, Lego, the Irish famine, Casablanca, CERN,
  the Iran-Iraq War, Thomas Edison, Android, the New Deal, the Battle of Trafalgar, Uber, UNICEF,
  photosynthesis, chess, black holes, French cooking, the immune system, volcanoes, democracy,
  prime numbers, coral reefs, the stock market, poetry, machine learning, gardening, the violin,
  climate change, basketball, the Sahara, sleep, Python programming, coffee, bees, architecture,
  the Amazon River, electricity, friendship, the Pacific Ocean, calculus, opera, the railway, rugby,
]
# Facts that a model may really know, in the form in which it recalls them. Each template goes with
# each subject of its group. No subject is among the facts on which updates are judged.
known:
  - templates: ["{} was born in", "{} died in", "{} was born in the year", "{} passed away in"]
    subjects: [
      Voltaire, Rousseau, Goethe, Chopin, Wagner, Tchaikovsky, Rembrandt, Michelangelo, Raphael,
      Immanuel Kant, Friedrich Nietzsche, John Locke, Rene Descartes, Blaise Pascal, Louis Pasteur,
      Gregor Mendel, Michael Faraday, James Watt, Niels Bohr, Max Planck, Richard Feynman, Carl Jung,
      Edgar Allan Poe, Emily Dickinson, Walt Whitman, Oscar Wilde, Virginia Woolf, Franz Kafka,
      Victor Hugo, John Keats, Lord Byron, John Milton, Agatha Christie, Roald Dahl, Maya Angelou,
      Langston Hughes, Frederick Douglass, Susan B. Anthony, Booker T. Washington, John Adams,
      James Madison, Andrew Jackson, Ulysses Grant, Theodore Roosevelt, Woodrow Wilson, Harry Truman,
      Dwight Eisenhower, Alexander Hamilton, Otto von Bismarck, Peter the Great, Catherine the Great,
      Genghis Khan, Simon Bolivar, Mother Teresa, Charlie Chaplin, Walt Disney, Louis Armstrong,
      Babe Ruth, Bruce Lee, Bob Marley, Andy Warhol, Salvador Dali,
      Henri Matisse, Frank Lloyd Wright, Andrew Carnegie, Jawaharlal Nehru, Ho Chi Minh, Leon Trotsky,
    ]
  - templates: ["{} began in", "{} ended in", "{} broke out in", "{} started in", "{} was over in"]
    subjects: [
      the War of 1812, the Wars of the Roses, the Taiping Rebellion, the Gulf War, the Cold War,
      the Winter War, the Bosnian War, the Irish Civil War, the Chinese Civil War, the Black Death,
      the Reign of Terror, the Whiskey Rebellion, the Pullman Strike, the Blitz, the Great Leap Forward,
      the First Balkan War, the Philippine-American War, King Philip's War, the Rum Rebellion,
      the Nigerian Civil War, the First Intifada, the Iran hostage crisis, the Great Recession,
      the COVID-19 pandemic, the siege of Leningrad, the Trail of Tears, Reconstruction,
    ]
  - templates: ["{} took place in", "{} happened in", "{} occurred in"]
    subjects: [
      the Battle of Bunker Hill, the Battle of Shiloh, the Battle of Culloden, the Battle of Lepanto,
      the Battle of Jutland, the Battle of Okinawa, the Battle of Plassey, the Battle of New Orleans,
      the Congress of Vienna, the Potsdam Conference, the Haymarket riot,
      the Amritsar massacre, the Nanking massacre, the Sharpeville massacre, the Lisbon earthquake,
      the Kobe earthquake, the Tunguska event, the Velvet Revolution, the Orange Revolution,
      the Paris Commune, the Jonestown massacre, the Waco siege, the eruption of Tambora,
      the Fort Hood shooting, the Parkland shooting, the Capitol riot, the Notre-Dame fire,
      the Nepal earthquake, the Rio Olympics, the London Olympics, the Sydney Olympics,
    ]
  - templates: ["{} was founded in", "{} was established in", "{} was created in", "{} was formed in"]
    subjects: [
      Yale University, Princeton University, MIT, the Royal Society, the Smithsonian, the Sierra Club,
      the Boy Scouts, the Salvation Army, the FBI, the CIA, UNESCO, the IMF, ASEAN, the African Union,
      the Arab League, the World Trade Organization, the BBC, CNN, McDonald's, Walmart, Nike, Starbucks,
      General Motors, Boeing, Samsung, IKEA, eBay, PayPal, Tesla, SpaceX, Airbnb, Spotify, Reddit,
      Snapchat, WhatsApp, OpenAI, the Republican Party, the Labour Party, the Black Panther Party,
      the Bank of England, the East India Company, Saint Petersburg, Quebec City, New Orleans,
    ]
  - templates: ["{} was published in", "{} was written in", "{} first came out in"]
    subjects: [
      Pride and Prejudice, War and Peace, Don Quixote, Paradise Lost, Robinson Crusoe, Oliver Twist,
      Great Expectations, Little Women, Treasure Island, Wuthering Heights, Crime and Punishment,
      Heart of Darkness, The Jungle, Of Mice and Men, The Old Man and the Sea, Catch-22, Dune,
      The Handmaid's Tale, Things Fall Apart, The Hunger Games, The Da Vinci Code, Leviathan,
      Das Kapital, Leaves of Grass, Charlotte's Web, The Little Prince, The Kite Runner, Beloved,
    ]
  - templates: ["{} was released in", "{} came out in", "{} was introduced in"]
    subjects: [
      the film Psycho, the film Rocky, the film Alien, Pulp Fiction, Forrest Gump, The Lion King,
      Back to the Future, Finding Nemo, the film Inception, the film Frozen, the film Parasite,
      Abbey Road, the Walkman, the Game Boy, the PlayStation, the Xbox, the Wii, the Kindle,
      Windows XP, Windows 10, the Macintosh, Minecraft, Fortnite, Gmail, TikTok, ChatGPT, the euro,
    ]
  - templates: ["{} was signed in", "{} was adopted in", "{} came into force in"]
    subjects: [
      the Treaty of Utrecht, the Treaty of Tordesillas, the Treaty of Guadalupe Hidalgo, NAFTA,
      the Treaty of Lisbon, the Dayton Agreement, the Sherman Antitrust Act, the Clean Air Act,
      the Clean Water Act, the GI Bill, the Fugitive Slave Act, the Dawes Act, the Edict of Nantes,
      the Atlantic Charter, the Dodd-Frank Act, the GDPR, the Fair Housing Act, the Articles of Confederation,
    ]
  - templates: ["{} gained independence in", "{} became independent in"]
    subjects: [
      Jamaica, Indonesia, Malaysia, Sri Lanka, Uganda, Tanzania, Zambia, Zimbabwe, Namibia, Angola,
      Morocco, Tunisia, Finland, Norway, Belgium, Greece, Argentina, Peru, the Philippines, East Timor,
    ]
